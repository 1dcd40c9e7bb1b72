/* The one function that NVIDIA's bindings find by name. They ask it for all the others. */

static void *(*find_function)(const char *name);

void set_function_finder(void *(*finder)(const char *name)) { find_function = finder; }

int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long flags, int *missing) {
    *function = find_function(name);
    if (missing) *missing = !*function;
    return 0;
}
