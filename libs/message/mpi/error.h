/* MPI's errors as devbuf's. */
#ifndef MESSAGE_MPI_ERROR_H
#define MESSAGE_MPI_ERROR_H

#include <devbuf/status.h>
#include <mpi.h>

/* Turns the result of an MPI call into a status. A failure sets the last error to `call` and MPI's own text. */
static inline devbuf_status dvb_mpi_status(int result, const char *call)
{
    if (result == MPI_SUCCESS)
        return DEVBUF_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(result, text, &length);
    return devbuf_fail(DEVBUF_ERR_DRIVER, "%s: %s", call, text);
}

#endif
