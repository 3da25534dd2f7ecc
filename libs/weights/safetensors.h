/* The reader of safetensors files. */
#ifndef WEIGHTS_SAFETENSORS_H
#define WEIGHTS_SAFETENSORS_H

#include "model.h"

/* Checks the file's header, and appends its tensors to the model. */
devbuf_status dvb_read_safetensors(devbuf_weights *model, const dvb_model_file *file);

#endif
