#include "options.h"

#include "support/sized.h"
#include "support/units.h"

#include <inttypes.h>

devbuf_status dvb_check_file_flags(uint64_t flags)
{
    if ((flags & ~(uint64_t)DEVBUF_FILE_DIRECT) == 0)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_INVALID, "the file flags are %#" PRIx64 "; only DEVBUF_FILE_DIRECT may be given",
                       flags);
}

devbuf_status dvb_options_import(devbuf_weights_options *out, const devbuf_weights_options *given)
{
    const devbuf_status status = dvb_struct_import(out, sizeof *out, given, "devbuf_weights_options");
    if (status != DEVBUF_OK)
        return status;
    if ((out->alignment && !dvb_is_power_of_two(out->alignment)) || out->alignment > DVB_GIB)
        return devbuf_fail(DEVBUF_ERR_INVALID, "the alignment %" PRIu64 " is not a power of two up to 1 GiB",
                           out->alignment);
    return dvb_check_file_flags(out->file_flags);
}
