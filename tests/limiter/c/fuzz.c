// Feeds any text to each of the limiter's parsers, and checks what they accept.
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats.h"
#include "size.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size), uuid[UUID_SIZE], again[32];
    uint64_t bytes, same;
    unsigned cores, priority;
    struct share share;
    if (parse_size(text, &bytes)) {
        snprintf(again, sizeof again, "%" PRIu64, bytes);
        assert(text[0] >= '0' && text[0] <= '9' && (strlen(again) > 19 || (parse_size(again, &same) && same == bytes)));
    }
    if (parse_count(text, ALL_CORES, &cores))
        assert(cores == strtoul(text, NULL, 10) && cores <= ALL_CORES);
    if (parse_neighbour(text, &cores, &priority))
        assert(cores <= ALL_CORES && priority <= LAST_PRIORITY);
    if (!parse_limits(text, uuid, &share))
        assert(uuid[0] && share.memory && share.cores <= ALL_CORES && share.priority <= LAST_PRIORITY);
    free(text);
    return 0;
}
