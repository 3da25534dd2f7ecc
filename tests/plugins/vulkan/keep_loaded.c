/* On AMD Zen processors, lavapipe keeps a table of the caches in a global variable, which a leak checker reports once
 * the loader has unloaded the driver. This library is never unloaded and depends on lavapipe, so lavapipe stays too.
 * The loader finds the driver's functions through that dependency. */
extern const char keeps_lavapipe_loaded;
const char keeps_lavapipe_loaded = 1; /* ISO C forbids an empty file. */
