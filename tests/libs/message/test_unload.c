/* A program may dlclose the libraries named in the arguments while one of their threads is still ending, since a
 * release callback can release a communicator on that thread. Their code must therefore stay loaded. */
#include "support/support.h"

#include <dlfcn.h>

static void libraries_stay_loaded_after_dlclose(void **state)
{
    char **paths = *state;
    assert_non_null(*paths);
    for (; *paths; paths++) {
        void *library = dlopen(*paths, RTLD_NOW);
        assert_non_null(library);
        assert_int_equal(dlclose(library), 0);
        assert_non_null(dlopen(*paths, RTLD_NOW | RTLD_NOLOAD));
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(libraries_stay_loaded_after_dlclose, argv + 1)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
