/* The library's entry points, its list of devices, and a provider for each session. */
#include "provider.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

static const char NAME[] = "FuseclExecutionProvider";

/* ---- Devices ---- */

typedef struct Listing {
    OrtEpFactory *factory;
    const OrtHardwareDevice *const *hardware;
    size_t hardware_count;
    OrtEpDevice **devices;
    size_t room, *count;
    bool wants_gpus;
    int position; /* in fusecl's list */
    OrtStatus *status;
} Listing;

/* ONNX Runtime must be told which of the hardware that it has found a device is. It misses some GPUs, and
 * those go under its CPU. */
static const OrtHardwareDevice *find_hardware(const Listing *l, const fusecl_device_info *info)
{
    static const struct {
        const char *word;
        uint32_t id;
    } VENDORS[] = {{"Advanced Micro", 0x1002}, {"AMD", 0x1002}, {"Intel", 0x8086}, {"NVIDIA", 0x10DE}};
    const OrtHardwareDevice *cpu = NULL;
    for (const OrtHardwareDevice *const *found = l->hardware; found < l->hardware + l->hardware_count;
         found++) {
        OrtHardwareDeviceType type = ort->HardwareDevice_Type(*found);
        cpu = !cpu && type == OrtHardwareDeviceType_CPU ? *found : cpu;
        for (size_t v = 0;
             info->is_gpu && type == OrtHardwareDeviceType_GPU && v < sizeof VENDORS / sizeof *VENDORS; v++)
            if (ort->HardwareDevice_VendorId(*found) == VENDORS[v].id &&
                strstr(info->vendor, VENDORS[v].word))
                return *found;
    }
    return cpu;
}

static void add_device(void *user, const fusecl_device_info *info)
{
    Listing *l = user;
    char position[16];
    snprintf(position, sizeof position, "%d", l->position++);
    const OrtHardwareDevice *hardware = find_hardware(l, info);
    if (l->status || *l->count == l->room || info->is_gpu != l->wants_gpus || !hardware)
        return;
    OrtKeyValuePairs *metadata;
    ort->CreateKeyValuePairs(&metadata);
    ort->AddKeyValuePair(metadata, "device", position);
    ort->AddKeyValuePair(metadata, "name", info->name);
    ort->AddKeyValuePair(metadata, "platform", info->platform);
    ort->AddKeyValuePair(metadata, "kind", info->is_gpu ? "gpu" : "cpu");
    l->status = ort->GetEpApi()->CreateEpDevice(l->factory, hardware, metadata, NULL, &l->devices[*l->count]);
    *l->count += !l->status;
    ort->ReleaseKeyValuePairs(metadata);
}

/* GPUs come first. A machine without OpenCL has none, and that is no failure. */
static OrtStatus *ORT_API_CALL list_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware,
                                            size_t hardware_count, OrtEpDevice **devices, size_t room,
                                            size_t *count)
{
    Listing l = {factory, hardware, hardware_count, devices, room, .count = count};
    *count = 0;
    for (int pass = 0; pass < 2; pass++) {
        l.wants_gpus = !pass;
        l.position = 0;
        fusecl_device_list(NULL, add_device, &l, NULL);
    }
    return l.status;
}

/* ---- Providers ---- */

static const char *ORT_API_CALL provider_name(const OrtEp *ep)
{
    (void)ep;
    return NAME;
}

static void ORT_API_CALL release_provider(OrtEpFactory *factory, OrtEp *ep)
{
    (void)factory;
    Provider *provider = (Provider *)ep;
    fusecl_device_release(provider->device);
    if (provider->entries)
        ort->ReleaseKeyValuePairs(provider->entries);
    free(provider);
}

typedef struct Opening {
    Provider *provider;
    const OrtSessionOptions *options;
    const char *device;
} Opening;

static void open_provider(Call *c, void *user)
{
    const Opening *opening = user;
    must(c, ort->GetSessionOptionsConfigEntries(opening->options, &opening->provider->entries));
    provider_open(c, opening->provider, opening->device);
}

/* Of several devices, it uses the first. */
static OrtStatus *ORT_API_CALL create_provider(OrtEpFactory *factory,
                                               const OrtHardwareDevice *const *hardware,
                                               const OrtKeyValuePairs *const *metadata, size_t count,
                                               const OrtSessionOptions *options, const OrtLogger *logger,
                                               OrtEp **ep)
{
    (void)hardware;
    Provider *provider = malloc(sizeof *provider);
    if (!provider)
        return ort->CreateStatus(ORT_EP_FAIL, "out of memory");
    *provider =
        (Provider){.ep = {ORT_API_VERSION, .GetName = provider_name, .GetCapability = provider_claim,
                          .Compile = provider_compile, .ReleaseNodeComputeInfos = provider_release_parts},
                   .logger = logger};
    OrtStatus *status = call_run(
        open_provider, &(Opening){provider, options, count ? ort->GetKeyValue(*metadata, "device") : NULL});
    if (status)
        release_provider(factory, &provider->ep);
    *ep = status ? NULL : &provider->ep;
    return status;
}

/* ---- The factory ---- */

static const char *ORT_API_CALL factory_name(const OrtEpFactory *factory)
{
    (void)factory;
    return NAME;
}

static const char *ORT_API_CALL vendor_name(const OrtEpFactory *factory)
{
    (void)factory;
    return "fusecl";
}

static uint32_t ORT_API_CALL vendor_id(const OrtEpFactory *factory)
{
    (void)factory;
    return 0;
}

static const char *ORT_API_CALL version(const OrtEpFactory *factory)
{
    (void)factory;
    return fusecl_version();
}

/* Tensors cross in the host's memory, so there are no transfers and no streams. */
static OrtStatus *ORT_API_CALL create_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer)
{
    (void)factory;
    *transfer = NULL;
    return NULL;
}

static bool ORT_API_CALL has_streams(const OrtEpFactory *factory)
{
    (void)factory;
    return false;
}

EXPORTED OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                                      OrtEpFactory **factories, size_t room, size_t *count)
{
    static OrtEpFactory factory = {ORT_API_VERSION,
                                   .GetName = factory_name,
                                   .GetVendor = vendor_name,
                                   .GetSupportedDevices = list_devices,
                                   .CreateEp = create_provider,
                                   .ReleaseEp = release_provider,
                                   .GetVendorId = vendor_id,
                                   .GetVersion = version,
                                   .CreateDataTransfer = create_transfer,
                                   .IsStreamAware = has_streams};
    (void)name, (void)logger;
    if (!base->GetApi(ORT_API_VERSION))
        return base->GetApi(1)->CreateStatus(ORT_EP_FAIL,
                                             "fusecl's provider was built for a later ONNX Runtime");
    ort = base->GetApi(ORT_API_VERSION);
    *count = room > 0;
    if (room)
        *factories = &factory;
    return NULL;
}

EXPORTED OrtStatus *ReleaseEpFactory(OrtEpFactory *factory)
{
    (void)factory;
    return NULL;
}
