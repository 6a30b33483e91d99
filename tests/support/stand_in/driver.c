/* A stand-in for a phone's driver, which passes its calls on to the system's loader. It has the entry points
 * of Pixel's library, so a test can put a function of its own in the place of any. */
#include <stddef.h>

#ifdef _WIN32
#include <windows.h>
#define dlopen(name, flags) LoadLibraryA(name)
#define dlsym (void *)GetProcAddress
#else
#include <dlfcn.h>
#endif

#pragma GCC visibility push(default)
void enableOpenCL(void);
void *loadOpenCLPointer(const char *name);
/* Given each function's name and address, it returns the address to use. */
void *(*stand_in_replace)(const char *name, void *real);
#pragma GCC visibility pop

static void *loader;

void enableOpenCL(void)
{
    loader = loader ? loader : dlopen(LOADER, RTLD_NOW);
}

void *loadOpenCLPointer(const char *name)
{
    void *real = loader ? dlsym(loader, name) : NULL;
    return stand_in_replace ? stand_in_replace(name, real) : real;
}
