/* What a host in any language calls. The proxies are in the same shared library. */
#ifndef MODULE_H
#define MODULE_H

#ifdef __cplusplus
extern "C" {
#endif

unsigned long module_open(const char *enclave);
int module_get(int key);
void module_put(int key, int value);
int module_swap(int key, int other);
int module_weigh_all(int count);

#ifdef __cplusplus
}
#endif

#endif
