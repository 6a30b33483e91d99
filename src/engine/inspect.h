/* What a pass has made, as text and against its rules. */
#ifndef FUSECL_ENGINE_INSPECT_H
#define FUSECL_ENGINE_INSPECT_H

#include "engine/compile.h"

void compilation_print(Text *text, const Compilation *c);
/* NULL, or the first rule that it breaks. */
const char *compilation_verify(const Compilation *c);

#endif
