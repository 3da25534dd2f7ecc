#include "dtype.h"

#include "support/dlpack_abi.h"

#include <string.h>

enum { NOT_IN_GGML = -1 };

/* A type whose elements each take a whole number of bytes. */
#define ELEMENT(text, ggml_id, dlpack_code, element_bits)                                                              \
    {                                                                                                                  \
        .name = (text), .ggml_type = (ggml_id), .block_length = 1, .block_bytes = (element_bits) / 8, .dlpack_type = { \
            .code = (dlpack_code),                                                                                     \
            .bits = (element_bits),                                                                                    \
            .lanes = 1                                                                                                 \
        }                                                                                                              \
    }

/* safetensors has exactly the types that DLPack has. */
static const dvb_dtype dtypes[] = {
    ELEMENT("F32", 0, DVB_DL_FLOAT, 32),
    ELEMENT("F16", 1, DVB_DL_FLOAT, 16),
    ELEMENT("BF16", 30, DVB_DL_BFLOAT, 16),
    ELEMENT("F64", 28, DVB_DL_FLOAT, 64),
    ELEMENT("I8", 24, DVB_DL_INT, 8),
    ELEMENT("I16", 25, DVB_DL_INT, 16),
    ELEMENT("I32", 26, DVB_DL_INT, 32),
    ELEMENT("I64", 27, DVB_DL_INT, 64),
    ELEMENT("U8", NOT_IN_GGML, DVB_DL_UINT, 8),
    ELEMENT("U16", NOT_IN_GGML, DVB_DL_UINT, 16),
    ELEMENT("U32", NOT_IN_GGML, DVB_DL_UINT, 32),
    ELEMENT("U64", NOT_IN_GGML, DVB_DL_UINT, 64),
    ELEMENT("BOOL", NOT_IN_GGML, DVB_DL_BOOL, 8),
    ELEMENT("C64", NOT_IN_GGML, DVB_DL_COMPLEX, 64),
    ELEMENT("F8_E4M3", NOT_IN_GGML, DVB_DL_F8_E4M3FN, 8),
    ELEMENT("F8_E4M3FNUZ", NOT_IN_GGML, DVB_DL_F8_E4M3FNUZ, 8),
    ELEMENT("F8_E5M2", NOT_IN_GGML, DVB_DL_F8_E5M2, 8),
    ELEMENT("F8_E5M2FNUZ", NOT_IN_GGML, DVB_DL_F8_E5M2FNUZ, 8),
    ELEMENT("F8_E8M0", NOT_IN_GGML, DVB_DL_F8_E8M0FNU, 8),
    {.name = "F6_E2M3",
     .ggml_type = NOT_IN_GGML,
     .block_length = 4,
     .block_bytes = 3,
     .dlpack_type = {.code = DVB_DL_F6_E2M3FN, .bits = 6, .lanes = 1}},
    {.name = "F6_E3M2",
     .ggml_type = NOT_IN_GGML,
     .block_length = 4,
     .block_bytes = 3,
     .dlpack_type = {.code = DVB_DL_F6_E3M2FN, .bits = 6, .lanes = 1}},
    {.name = "F4",
     .ggml_type = NOT_IN_GGML,
     .block_length = 2,
     .block_bytes = 1,
     .dlpack_type = {.code = DVB_DL_F4_E2M1FN, .bits = 4, .lanes = 1}},
    {.name = "Q4_0", .ggml_type = 2, .block_length = 32, .block_bytes = 18},
    {.name = "Q4_1", .ggml_type = 3, .block_length = 32, .block_bytes = 20},
    {.name = "Q5_0", .ggml_type = 6, .block_length = 32, .block_bytes = 22},
    {.name = "Q5_1", .ggml_type = 7, .block_length = 32, .block_bytes = 24},
    {.name = "Q8_0", .ggml_type = 8, .block_length = 32, .block_bytes = 34},
    /* 36 is ggml's own size. Many copies of the Python package's table say 40. */
    {.name = "Q8_1", .ggml_type = 9, .block_length = 32, .block_bytes = 36},
    {.name = "Q2_K", .ggml_type = 10, .block_length = 256, .block_bytes = 84},
    {.name = "Q3_K", .ggml_type = 11, .block_length = 256, .block_bytes = 110},
    {.name = "Q4_K", .ggml_type = 12, .block_length = 256, .block_bytes = 144},
    {.name = "Q5_K", .ggml_type = 13, .block_length = 256, .block_bytes = 176},
    {.name = "Q6_K", .ggml_type = 14, .block_length = 256, .block_bytes = 210},
    {.name = "Q8_K", .ggml_type = 15, .block_length = 256, .block_bytes = 292},
    {.name = "IQ2_XXS", .ggml_type = 16, .block_length = 256, .block_bytes = 66},
    {.name = "IQ2_XS", .ggml_type = 17, .block_length = 256, .block_bytes = 74},
    {.name = "IQ3_XXS", .ggml_type = 18, .block_length = 256, .block_bytes = 98},
    {.name = "IQ1_S", .ggml_type = 19, .block_length = 256, .block_bytes = 50},
    {.name = "IQ4_NL", .ggml_type = 20, .block_length = 32, .block_bytes = 18},
    {.name = "IQ3_S", .ggml_type = 21, .block_length = 256, .block_bytes = 110},
    {.name = "IQ2_S", .ggml_type = 22, .block_length = 256, .block_bytes = 82},
    {.name = "IQ4_XS", .ggml_type = 23, .block_length = 256, .block_bytes = 136},
    {.name = "IQ1_M", .ggml_type = 29, .block_length = 256, .block_bytes = 56},
    {.name = "TQ1_0", .ggml_type = 34, .block_length = 256, .block_bytes = 54},
    {.name = "TQ2_0", .ggml_type = 35, .block_length = 256, .block_bytes = 66},
    {.name = "MXFP4", .ggml_type = 39, .block_length = 32, .block_bytes = 17},
    {.name = "NVFP4", .ggml_type = 40, .block_length = 64, .block_bytes = 36},
    {.name = "Q1_0", .ggml_type = 41, .block_length = 128, .block_bytes = 18},
    {.name = "Q2_0", .ggml_type = 42, .block_length = 64, .block_bytes = 18},
};

const dvb_dtype *dvb_dtype_of_safetensors(const char *name)
{
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++)
        if (dtypes[i].dlpack_type.bits && strcmp(dtypes[i].name, name) == 0)
            return &dtypes[i];
    return NULL;
}

const dvb_dtype *dvb_dtype_of_gguf(uint32_t id)
{
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++)
        if ((int64_t)dtypes[i].ggml_type == (int64_t)id)
            return &dtypes[i];
    return NULL;
}
