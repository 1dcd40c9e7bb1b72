/* What a translated kernel may use. It includes no other header, which keeps compiling quick. */

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef unsigned __int128 u128;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef __int128 s128;
typedef float f32;
typedef double f64;

typedef union {
    u8 pred, u8; u16 u16; u32 u32; u64 u64;
    s8 s8; s16 s16; s32 s32; s64 s64;
    f32 f32; f64 f64;
} Register;

typedef struct Launch Launch;

typedef struct {
    Launch *launch;
    const Register *parameters;
    u32 tid, ntid, ctaid, nctaid;
} Thread;

/* Where local memory lies among generic addresses. */
#define LOCAL_WINDOW 0x100000000000ull

void poison(void *memory, u64 size);
_Noreturn void trap(Thread *thread, int line);

/* These check an access by the instruction on `line` of the PTX, and say where its bytes are. */
void *local_bytes(Thread *thread, u64 address, u32 size, int is_store, int line);
void *global_bytes(Thread *thread, u64 address, u32 size, int is_store, int line);
void *generic_bytes(Thread *thread, u64 address, u32 size, int is_store, int line);

f32 card_nan(f32 value);
f64 float_min(f64 a, f64 b);
f64 float_max(f64 a, f64 b);
s128 saturate(f64 whole, int bits, int is_signed, int source_bits);
s128 divide(s128 a, s128 b);
s128 modulo(s128 a, s128 b);
u64 shift_left(u64 value, u32 count);
s128 shift_right(s128 value, u32 count);
u32 funnel_shift(u32 low, u32 high, u32 count, int is_left, int wraps);
u64 extract_bits(u64 value, u32 start, u32 length, int bits, int is_signed);
u64 insert_bits(u64 field, u64 value, u32 start, u32 length);
u32 permute_bytes(u32 low, u32 high, u32 selectors);
u32 leading_zeros(u64 value, int bits);
u64 reverse_bits(u64 value, int bits);
