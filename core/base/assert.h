/* Assertions for debug and sanitizer builds. Other builds leave them out, since the library must never abort. */
#ifndef CORE_BASE_ASSERT_H
#define CORE_BASE_ASSERT_H

#ifdef DVB_DEBUG
#undef NDEBUG
#include <assert.h>
#define DVB_ASSERT(condition) assert(condition)
#else
#define DVB_ASSERT(condition) ((void)sizeof(!(condition)))
#endif

/* A mutex cannot tell who holds it, so this only catches a caller when nobody does. */
#define DVB_ASSERT_LOCKED(mutex) DVB_ASSERT(pthread_mutex_trylock(mutex) != 0)

/* For invariant checkers, which return the text of the first condition that does not hold. */
#define DVB_REQUIRE(condition)                                                                                         \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            return #condition;                                                                                         \
    } while (0)

#endif
