#include "input.h"

#include "support/units.h"

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_TIMEOUT_NS (86400 * DVB_SECOND)

devbuf_status remote_timeout_parse(const char *text, uint64_t *ns, remote_error *error)
{
    if (dvb_duration_parse(text, DVB_SECOND, ns) && *ns >= DVB_MILLISECOND && *ns <= MAX_TIMEOUT_NS)
        return DEVBUF_OK;
    return remote_error_set(error, DEVBUF_ERR_INVALID,
                            "\"%s\" is not a time from 1 ms to a day; write it as 10s or 500ms", text);
}

devbuf_status remote_path_expand(const char *text, char out[PATH_MAX], remote_error *error)
{
    /* With no slash and no wildcard in the pattern, glob only looks up the home folder. */
    size_t length = strcspn(text, "/*?[\\");
    bool has_tilde = *text == '~' && (!text[length] || text[length] == '/') && access(text, F_OK) != 0;
    glob_t home = {0};
    snprintf(out, PATH_MAX, "%.*s", (int)length, text);
    bool is_expanded = has_tilde && glob(out, GLOB_TILDE_CHECK, NULL, &home) == 0;
    int size = snprintf(out, PATH_MAX, "%s%s", is_expanded ? home.gl_pathv[0] : "", text + (is_expanded ? length : 0));
    globfree(&home);
    if (size >= PATH_MAX)
        return remote_error_set(error, DEVBUF_ERR_INVALID, "a path has at most %d bytes", PATH_MAX - 1);
    return DEVBUF_OK;
}
