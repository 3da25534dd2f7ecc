/* The options that loading and saving share. */
#ifndef WEIGHTS_OPTIONS_H
#define WEIGHTS_OPTIONS_H

#include <devbuf/weights.h>

/* Reads and checks a caller's options, which may be NULL. */
devbuf_status dvb_options_import(devbuf_weights_options *out, const devbuf_weights_options *given);

/* Refuses every flag but DEVBUF_FILE_DIRECT. */
devbuf_status dvb_check_file_flags(uint64_t flags);

#endif
