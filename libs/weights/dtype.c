#include "dtype.h"

#include "support/dlpack_abi.h"

#include <string.h>

enum { NOT_IN_GGML = -1 };

/* safetensors has exactly the types that DLPack has. */
static const dvb_dtype dtypes[] = {
    {"F32", 0, 1, 4, {DVB_DL_FLOAT, 32, 1}},
    {"F16", 1, 1, 2, {DVB_DL_FLOAT, 16, 1}},
    {"BF16", 30, 1, 2, {DVB_DL_BFLOAT, 16, 1}},
    {"F64", 28, 1, 8, {DVB_DL_FLOAT, 64, 1}},
    {"I8", 24, 1, 1, {DVB_DL_INT, 8, 1}},
    {"I16", 25, 1, 2, {DVB_DL_INT, 16, 1}},
    {"I32", 26, 1, 4, {DVB_DL_INT, 32, 1}},
    {"I64", 27, 1, 8, {DVB_DL_INT, 64, 1}},
    {"U8", NOT_IN_GGML, 1, 1, {DVB_DL_UINT, 8, 1}},
    {"U16", NOT_IN_GGML, 1, 2, {DVB_DL_UINT, 16, 1}},
    {"U32", NOT_IN_GGML, 1, 4, {DVB_DL_UINT, 32, 1}},
    {"U64", NOT_IN_GGML, 1, 8, {DVB_DL_UINT, 64, 1}},
    {"BOOL", NOT_IN_GGML, 1, 1, {DVB_DL_BOOL, 8, 1}},
    {"C64", NOT_IN_GGML, 1, 8, {DVB_DL_COMPLEX, 64, 1}},
    {"F8_E4M3", NOT_IN_GGML, 1, 1, {DVB_DL_F8_E4M3FN, 8, 1}},
    {"F8_E4M3FNUZ", NOT_IN_GGML, 1, 1, {DVB_DL_F8_E4M3FNUZ, 8, 1}},
    {"F8_E5M2", NOT_IN_GGML, 1, 1, {DVB_DL_F8_E5M2, 8, 1}},
    {"F8_E5M2FNUZ", NOT_IN_GGML, 1, 1, {DVB_DL_F8_E5M2FNUZ, 8, 1}},
    {"F8_E8M0", NOT_IN_GGML, 1, 1, {DVB_DL_F8_E8M0FNU, 8, 1}},
    {"F6_E2M3", NOT_IN_GGML, 4, 3, {DVB_DL_F6_E2M3FN, 6, 1}},
    {"F6_E3M2", NOT_IN_GGML, 4, 3, {DVB_DL_F6_E3M2FN, 6, 1}},
    {"F4", NOT_IN_GGML, 2, 1, {DVB_DL_F4_E2M1FN, 4, 1}},
    {"Q4_0", 2, 32, 18},
    {"Q4_1", 3, 32, 20},
    {"Q5_0", 6, 32, 22},
    {"Q5_1", 7, 32, 24},
    {"Q8_0", 8, 32, 34},
    {"Q8_1", 9, 32, 36}, /* ggml's own size; many copies of the Python package's table say 40 */
    {"Q2_K", 10, 256, 84},
    {"Q3_K", 11, 256, 110},
    {"Q4_K", 12, 256, 144},
    {"Q5_K", 13, 256, 176},
    {"Q6_K", 14, 256, 210},
    {"Q8_K", 15, 256, 292},
    {"IQ2_XXS", 16, 256, 66},
    {"IQ2_XS", 17, 256, 74},
    {"IQ3_XXS", 18, 256, 98},
    {"IQ1_S", 19, 256, 50},
    {"IQ4_NL", 20, 32, 18},
    {"IQ3_S", 21, 256, 110},
    {"IQ2_S", 22, 256, 82},
    {"IQ4_XS", 23, 256, 136},
    {"IQ1_M", 29, 256, 56},
    {"TQ1_0", 34, 256, 54},
    {"TQ2_0", 35, 256, 66},
    {"MXFP4", 39, 32, 17},
    {"NVFP4", 40, 64, 36},
    {"Q1_0", 41, 128, 18},
    {"Q2_0", 42, 64, 18},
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
