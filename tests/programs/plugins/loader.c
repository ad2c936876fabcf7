/* loader PLUGIN ENCLAVE...: knows nothing of SGX, and loads each plug-in privately. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        void *plugin = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        void (*run)(const char *) =
            plugin ? (void (*)(const char *))dlsym(plugin, "plugin_run") : NULL;
        if (!run) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        run(argv[i + 1]);
    }
    return 0;
}
