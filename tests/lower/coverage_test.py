"""The table of operators, as docs/operators.md prints it, against ONNX's own schemas."""

import pathlib
import re

import onnx
import pytest

ROW = re.compile(r"^\| (\w+) \| (\d+)-?(\d*) \| (.*?) \|", re.MULTILINE)
TABLE = {
    (name, opset): set(attributes.split())
    for name, first, last, attributes in ROW.findall(pathlib.Path("docs/operators.md").read_text())
    for opset in range(int(first), int(last or first) + 1)
}
LEFT_OUT = "Constant|.*Sequence(?<!ReverseSequence).*|Optional.*|String.*|Regex.*|TfIdf.*|ImageDecoder"


@pytest.mark.parametrize("opset", range(7, onnx.defs.onnx_opset_version() + 1))
def test_every_numeric_operator_has_all_its_attributes(opset):
    names = {
        s.name for s in onnx.defs.get_all_schemas_with_history() if not s.domain and s.since_version <= opset
    }
    schemas = [onnx.defs.get_schema(name, opset) for name in names if not re.fullmatch(LEFT_OUT, name)]
    lacking = {
        s.name: set(s.attributes) - TABLE[s.name, opset] if (s.name, opset) in TABLE else "the operator"
        for s in schemas
        if not s.deprecated
    }
    assert len(lacking) > 90
    assert not {name: what for name, what in lacking.items() if what}
