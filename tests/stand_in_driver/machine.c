/* Runs a kernel's threads in turn, checks their accesses, and does the arithmetic where PTX is not C. */

#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

enum { OUT_OF_MEMORY = 2, ILLEGAL_ADDRESS = 700, MISALIGNED_ADDRESS = 716, LAUNCH_FAILED = 719 };
enum { REASON_BYTES = 256 };

typedef struct { u64 address, size; u8 *bytes; } Region;

struct Launch {
    const Region *regions;
    u32 region_count;
    /* For each byte of each region, one more than the number of the thread that wrote it. */
    u32 **writers;
    Region frame;
    jmp_buf on_fault;
    int status;
    char *reason;
};

/* All ones: NaN as a float, and as an address outside every allocation. */
void poison(void *memory, u64 size) { memset(memory, 0xFF, size); }

static u32 number_of(const Thread *thread) { return thread->ctaid * thread->ntid + thread->tid; }

static _Noreturn void fault(Thread *thread, int status, const char *what, u64 address, int line) {
    Launch *launch = thread->launch;
    const char *format = "%s at %#llx, in thread %u on line %d of the PTX";
    snprintf(launch->reason, REASON_BYTES, format, what, address, number_of(thread), line);
    launch->status = status;
    longjmp(launch->on_fault, 1);
}

void trap(Thread *thread, int line) { fault(thread, LAUNCH_FAILED, "a trap", 0, line); }

static void *bytes_in(const Region *region, Thread *thread, u64 address, u32 size, int line) {
    u64 offset = address - region->address;
    if (offset >= region->size || size > region->size - offset)
        fault(thread, ILLEGAL_ADDRESS, "an access out of bounds", address, line);
    if (address & (size - 1)) fault(thread, MISALIGNED_ADDRESS, "a misaligned access", address, line);
    return region->bytes + offset;
}

void *local_bytes(Thread *thread, u64 address, u32 size, int is_store, int line) {
    return bytes_in(&thread->launch->frame, thread, address, size, line);
}

/* Threads that take turns could share memory and still get the right answer, which on a card they do not. */
static void forbid_races(Thread *thread, u32 place, u64 address, u32 size, int is_store, int line) {
    const Region *region = &thread->launch->regions[place];
    u32 **writers = &thread->launch->writers[place], self = number_of(thread) + 1;
    if (!*writers) {
        if (!is_store) return;
        *writers = calloc(region->size, sizeof(u32));
        if (!*writers) fault(thread, OUT_OF_MEMORY, "no host memory to record a store", address, line);
    }
    for (u32 *writer = *writers + (address - region->address); size--; writer++) {
        if (*writer && *writer != self)
            fault(thread, LAUNCH_FAILED, "a race with another thread's store", address, line);
        if (is_store) *writer = self;
    }
}

void *global_bytes(Thread *thread, u64 address, u32 size, int is_store, int line) {
    const Region *regions = thread->launch->regions;
    u32 first = 0, stop = thread->launch->region_count;
    if (!stop) fault(thread, ILLEGAL_ADDRESS, "an access out of bounds", address, line);
    while (stop - first > 1) {
        u32 middle = (first + stop) / 2;
        if (regions[middle].address <= address) first = middle;
        else stop = middle;
    }
    void *bytes = bytes_in(&regions[first], thread, address, size, line);
    forbid_races(thread, first, address, size, is_store, line);
    return bytes;
}

void *generic_bytes(Thread *thread, u64 address, u32 size, int is_store, int line) {
    if (address - LOCAL_WINDOW < 1ull << 32)
        return local_bytes(thread, address - LOCAL_WINDOW, size, is_store, line);
    return global_bytes(thread, address, size, is_store, line);
}

static void run_threads(void (*run_thread)(Thread *), Thread thread) {
    if (setjmp(thread.launch->on_fault)) return;
    for (thread.ctaid = 0; thread.ctaid < thread.nctaid; thread.ctaid++)
        for (thread.tid = 0; thread.tid < thread.ntid; thread.tid++) {
            poison(thread.launch->frame.bytes, thread.launch->frame.size);
            run_thread(&thread);
        }
}

/* `regions` are in order of address. Returns a CUresult, and explains a fault in `reason`. */
int run_grid(void (*run_thread)(Thread *), u32 blocks, u32 threads, const Register *parameters,
             const Region *frame, const Region *regions, u32 region_count, char *reason) {
    u32 **writers = calloc(region_count + 1, sizeof(u32 *));
    Launch launch = {regions, region_count, writers, *frame, .reason = reason};
    run_threads(run_thread, (Thread){&launch, parameters, .ntid = threads, .nctaid = blocks});
    for (u32 place = 0; place < region_count; place++) free(launch.writers[place]);
    free(launch.writers);
    return launch.status;
}

/* A card's single precision makes one NaN, whose sign is not that of x86's. */
f32 card_nan(f32 value) { return isnan(value) ? (Register){.u32 = 0x7FFFFFFF}.f32 : value; }

/* A NaN gives way to the other operand, and -0 is less than +0. */
f64 float_min(f64 a, f64 b) { return isnan(b) || a < b || (a == b && signbit(a)) ? a : b; }
f64 float_max(f64 a, f64 b) { return isnan(b) || a > b || (a == b && !signbit(a)) ? a : b; }

s128 saturate(f64 whole, int bits, int is_signed, int source_bits) {
    if (isnan(whole)) return bits == 64 || source_bits == 64 ? (s128)1 << (bits - 1) : 0;
    s128 stop = (s128)1 << (bits - is_signed), least = is_signed ? -stop : 0;
    return whole >= (f64)stop ? stop - 1 : whole <= (f64)least ? least : (s128)whole;
}

/* Division by zero gives an unspecified value, and does not trap. */
s128 divide(s128 a, s128 b) { return b ? a / b : 0x5A5A5A5A5A5A5A5A; }
s128 modulo(s128 a, s128 b) { return b ? a % b : 0x5A5A5A5A5A5A5A5A; }

u64 shift_left(u64 value, u32 count) { return count < 64 ? value << count : 0; }
s128 shift_right(s128 value, u32 count) { return value >> (count < 64 ? count : 64); }

u32 funnel_shift(u32 low, u32 high, u32 count, int is_left, int wraps) {
    u64 both = (u64)high << 32 | low;
    count = wraps ? count % 32 : count < 32 ? count : 32;
    return is_left ? both << count >> 32 : both >> count;
}

u64 extract_bits(u64 value, u32 start, u32 length, int bits, int is_signed) {
    start &= 0xFF, length &= 0xFF;
    if (!length || (start >= bits && !is_signed)) return 0;
    u32 last = start + length <= bits ? start + length - 1 : bits - 1;
    u64 sign = is_signed ? -(value >> last & 1) : 0;
    if (start > last) return sign;
    u64 above = shift_left(-1, last - start + 1);
    return (value >> start & ~above) | (sign & above);
}

u64 insert_bits(u64 field, u64 value, u32 start, u32 length) {
    u64 mask = shift_left(~shift_left(-1, length & 0xFF), start & 0xFF);
    return (value & ~mask) | (shift_left(field, start & 0xFF) & mask);
}

u32 permute_bytes(u32 low, u32 high, u32 selectors) {
    u64 both = (u64)high << 32 | low;
    u32 result = 0;
    for (int place = 0; place < 4; place++, selectors >>= 4) {
        s8 byte = both >> 8 * (selectors & 7);
        result |= (u32)(u8)(selectors & 8 ? byte >> 7 : byte) << 8 * place;
    }
    return result;
}

u32 leading_zeros(u64 value, int bits) { return value ? __builtin_clzll(value) - (64 - bits) : bits; }

u64 reverse_bits(u64 value, int bits) {
    u64 result = 0;
    for (; bits--; value >>= 1) result = result << 1 | (value & 1);
    return result;
}
