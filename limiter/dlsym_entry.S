// dlsym and dlmopen read their return address to find the caller's scope and
// search path, so an override has to jump to the real one, not call it. C can't
// promise that.
//
// OVERRIDE defines a function that calls before(its three arguments, its return
// address, a place for a result). It jumps to the function that this returns or,
// if that is NULL, returns the result.
.macro OVERRIDE name, before
    .text
    .globl \name
    .type \name, %function
\name:
    .cfi_startproc
#if defined(__x86_64__)
    endbr64
    mov (%rsp), %rcx
    sub $40, %rsp
    .cfi_adjust_cfa_offset 40
    mov %rdi, 8(%rsp)
    mov %rsi, 16(%rsp)
    mov %rdx, 24(%rsp)
    mov %rsp, %r8
    call \before
    mov %rax, %r11
    mov (%rsp), %rax
    mov 8(%rsp), %rdi
    mov 16(%rsp), %rsi
    mov 24(%rsp), %rdx
    add $40, %rsp
    .cfi_adjust_cfa_offset -40
    test %r11, %r11
    jz 1f
    jmp *%r11
1:  ret
#elif defined(__aarch64__)
    stp x29, x30, [sp, #-48]!
    .cfi_adjust_cfa_offset 48
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x30, 8
    stp x0, x1, [sp, #16]
    str x2, [sp, #32]
    mov x3, x30
    add x4, sp, #40
    bl \before
    mov x16, x0
    ldp x0, x1, [sp, #16]
    ldp x2, x3, [sp, #32]
    ldp x29, x30, [sp], #48
    .cfi_adjust_cfa_offset -48
    .cfi_restore x29
    .cfi_restore x30
    cbz x16, 1f
    br x16
1:  mov x0, x3
    ret
#endif
    .cfi_endproc
    .size \name, . - \name
.endm

OVERRIDE dlsym, before_dlsym
OVERRIDE dlmopen, before_dlmopen

    .section .note.GNU-stack, "", %progbits
