#include "morapi_backend.c" /* NOLINT(bugprone-suspicious-include): the same source, as C++ */
