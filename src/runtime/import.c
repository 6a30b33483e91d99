#include "runtime/import.h"

#include <CL/cl_ext.h>

/* From cl_qcom_android_ahardwarebuffer_host_ptr, which Khronos's headers lack. */
enum { AHARDWAREBUFFER_QCOM = 0x4119 };

typedef struct QualcommFrame {
    cl_mem_ext_host_ptr header;
    void *frame;
} QualcommFrame;

static cl_mem import_for_arm(const Device *device, Trap *trap, void *frame, cl_int *code)
{
    static const cl_import_properties_arm PROPERTIES[] = {CL_IMPORT_TYPE_ARM,
                                                          CL_IMPORT_TYPE_ANDROID_HARDWARE_BUFFER_ARM, 0};
    __typeof__(clImportMemoryARM) *import =
        (__typeof__(import))device->cl->GetExtensionFunctionAddressForPlatform(device->hardware.platform,
                                                                               "clImportMemoryARM");
    if (!import)
        fail(trap, FUSECL_UNSUPPORTED,
             "the driver lists Arm's import extension, but has no clImportMemoryARM");
    return import(device->context, CL_MEM_READ_ONLY, PROPERTIES, frame, CL_IMPORT_MEMORY_WHOLE_ALLOCATION_ARM,
                  code);
}

/* The extension lets the size be 0, but some drivers refuse that. */
static cl_mem import_for_qualcomm(const Device *device, void *frame, size_t bytes, cl_int *code)
{
    bool is_coherent = device->hardware.importer == IMPORTER_QUALCOMM_COHERENT;
    QualcommFrame pointer = {
        {AHARDWAREBUFFER_QCOM, is_coherent ? CL_MEM_HOST_IOCOHERENT_QCOM : CL_MEM_HOST_WRITEBACK_QCOM},
        frame};
    return device->cl->CreateBuffer(device->context,
                                    CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR | CL_MEM_EXT_HOST_PTR_QCOM, bytes,
                                    &pointer, code);
}

cl_mem import_frame(const Device *device, Trap *trap, void *frame, size_t bytes)
{
    if (!device->hardware.importer)
        fail(trap, FUSECL_UNSUPPORTED,
             "this driver cannot import an AHardwareBuffer: lock it, and copy it into a tensor");
    cl_int code;
    cl_mem memory = device->hardware.importer == IMPORTER_ARM
                        ? import_for_arm(device, trap, frame, &code)
                        : import_for_qualcomm(device, frame, bytes, &code);
    driver_check(trap, code, "import an AHardwareBuffer");
    return memory;
}
