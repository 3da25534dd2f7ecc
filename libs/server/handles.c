#include "handles.h"

#include <stdlib.h>

static bool grow(server_handles *table)
{
    uint32_t capacity = table->capacity ? 2 * table->capacity : 64;
    server_handle_slot *slots = capacity > table->capacity ? reallocarray(table->slots, capacity, sizeof *slots) : NULL;
    if (!slots)
        return false;
    table->slots = slots;
    table->capacity = capacity;
    return true;
}

bool server_handles_add(server_handles *table, devbuf_buffer *buffer, uint64_t *handle)
{
    if (table->count == table->used) {
        if (table->used == table->capacity && !grow(table))
            return false;
        table->first_free = table->used++;
        table->slots[table->first_free] = (server_handle_slot){0};
    }
    uint32_t index = table->first_free;
    server_handle_slot *slot = &table->slots[index];
    table->first_free = slot->next_free;
    table->count++;
    slot->buffer = buffer;
    *handle = ((uint64_t)++slot->generation << 32 | index) ^ table->mask;
    return true;
}

static server_handle_slot *slot_of(const server_handles *table, uint64_t handle)
{
    handle ^= table->mask;
    uint32_t index = (uint32_t)handle;
    server_handle_slot *slot = index < table->used ? &table->slots[index] : NULL;
    return slot && slot->buffer && slot->generation == handle >> 32 ? slot : NULL;
}

devbuf_buffer *server_handles_find(const server_handles *table, uint64_t handle)
{
    const server_handle_slot *slot = slot_of(table, handle);
    return slot ? slot->buffer : NULL;
}

devbuf_buffer *server_handles_remove(server_handles *table, uint64_t handle)
{
    server_handle_slot *slot = slot_of(table, handle);
    if (!slot)
        return NULL;
    devbuf_buffer *buffer = slot->buffer;
    slot->buffer = NULL;
    slot->next_free = table->first_free;
    table->first_free = (uint32_t)(slot - table->slots);
    table->count--;
    return buffer;
}

void server_handles_deinit(server_handles *table)
{
    for (uint32_t i = 0; i < table->used; i++)
        devbuf_buffer_release(table->slots[i].buffer);
    free(table->slots);
}
