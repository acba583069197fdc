// Arrays. Their padding is the driver's secret, so the size of their elements is a guess.
#include "allocations.h"
#include "driver.h"
#include "pages.h"

// Takes the values of CUarray_format.
static uint64_t element_bits(CUarray_format format, unsigned channels) {
    switch (format) {
    case 0x01: // 8-bit integers
    case 0x08:
        return 8 * (uint64_t)channels;
    case 0x02: // 16-bit integers and floats
    case 0x09:
    case 0x10:
        return 16 * (uint64_t)channels;
    case 0xc0 ... 0xcb: // normalised: one, two and four channels, of 8 and then 16 bits
        return (uint64_t)8 << ((format - 0xc0) % 3 + (format - 0xc0) / 3 % 2);
    case 0x91 ... 0x92: // BC1 and BC4
    case 0x97 ... 0x98:
        return 4;
    case 0x93 ... 0x96: // the other block-compressed formats
    case 0x99 ... 0x9e:
        return 8;
    case 0x9f ... 0xb5: // video formats, none of which has more than 16 bits in a channel
    case 0x50 ... 0x5e:
        return 16 * (uint64_t)channels;
    default:
        return 32 * (uint64_t)channels;
    }
}

static uint64_t size_of(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
    // These get their memory from cuMemCreate.
    if (!shape || shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return 0;
    bool layered = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t elements = 0;
    for (unsigned level = 0; level < larger(levels, 1) && level < 64; level++) {
        uint64_t area = saturating_multiply(larger(shape->Width >> level, 1), larger(shape->Height >> level, 1));
        uint64_t depth = larger(layered ? shape->Depth : shape->Depth >> level, 1);
        elements = saturating_add(elements, saturating_multiply(area, depth));
    }
    return saturating_multiply(elements, element_bits(shape->Format, shape->NumChannels)) / 8;
}

// *holder stays NULL where there is nothing to charge.
static CUresult charge(uint64_t bytes, struct holder **holder) {
    struct budget *budget = NULL;
    CUresult result = budget_of_current_context(&budget);
    if (result != CUDA_SUCCESS || !budget || bytes == 0)
        return result;
    struct amount amount = pages_for(bytes, false);
    amount.guessed = true;
    *holder = holder_charge(budget, amount, bytes);
    return *holder ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

// Checks the guesses so far against NVML, if that is due.
static bool still_fits(struct holder *holder) {
    bool paid = false;
    if (usage_admit(holder->budget, (struct amount){0}, &paid))
        return true;
    budget_refuse(holder->budget, holder_bytes(holder));
    return false;
}

static void take_back(struct holder *holder) {
    struct budget *budget = holder->budget;
    holder_settle(holder, true);
    usage_read(budget);
}

#define CREATE(bytes, destroy, symbol, ...)                                     \
    ({                                                                          \
        struct holder *holder = NULL;                                           \
        CUresult result = charge(bytes, &holder) ?: REAL(symbol, __VA_ARGS__);  \
        if (result != CUDA_SUCCESS) {                                           \
            holder_settle(holder, true);                                        \
        } else if (!holder || still_fits(holder)) {                             \
            holder_file_in_context(holder, HOLDER_ARRAY, (uintptr_t)*array);    \
        } else {                                                                \
            REAL(destroy, *array);                                              \
            *array = NULL;                                                      \
            take_back(holder);                                                  \
            result = CUDA_ERROR_OUT_OF_MEMORY;                                  \
        }                                                                       \
        result;                                                                 \
    })

#define DESTROY(symbol)                                                     \
    ({                                                                      \
        struct holder *holder = holder_take(HOLDER_ARRAY, (uintptr_t)array); \
        CUresult result = REAL(symbol, array);                              \
        holder_settle(holder, result == CUDA_SUCCESS);                      \
        result;                                                             \
    })

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape) {
    uint64_t bytes = 0;
    if (shape)
        bytes = size_of(&(CUDA_ARRAY3D_DESCRIPTOR){shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0}, 1);
    return CREATE(bytes, cuArrayDestroy, cuArrayCreate_v2, array, shape);
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
    return CREATE(size_of(shape, 1), cuArrayDestroy, cuArray3DCreate_v2, array, shape);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
    return CREATE(size_of(shape, levels), cuMipmappedArrayDestroy, cuMipmappedArrayCreate, array, shape, levels);
}

CUresult cuArrayDestroy(CUarray array) {
    return DESTROY(cuArrayDestroy);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
    return DESTROY(cuMipmappedArrayDestroy);
}
