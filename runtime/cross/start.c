/* Where an AArch64 executable starts. The dynamic linker leaves its finalizer in x0, and argc and
 * argv on the stack. */
__asm__(
    ".text\n"
    ".globl _start\n"
    ".type _start, %function\n"
    "_start:\n"
    "  mov x29, xzr\n" /* The outermost frame. */
    "  mov x30, xzr\n"
    "  mov x5, x0\n"
    "  mov x6, sp\n"
    "  adrp x0, :got:main\n"
    "  ldr x0, [x0, :got_lo12:main]\n"
    "  ldr w1, [sp]\n"
    "  add x2, sp, 8\n"
    "  mov x3, xzr\n" /* No constructors. */
    "  mov x4, xzr\n"
    "  b __libc_start_main\n");
