"""The kit's kernels. The driver compiles them, for any card from Maxwell on."""

HEAD = ".version 6.0\n.target sm_50\n.address_size 64\n"

# Like a simulated kernel, spin takes the nanoseconds of its argument on the GPU. The timer ticks at least
# every 1,024 ns, so a longer step is another process's slice, and counts as no more than two ticks.
SPIN = f"""{HEAD}
.visible .entry spin(.param .u64 nanoseconds)
{{
    .reg .u64 %wanted, %spent, %before, %now, %step;
    .reg .pred %more;
    ld.param.u64 %wanted, [nanoseconds];
    mov.u64 %spent, 0;
    mov.u64 %before, %globaltimer;
again:
    mov.u64 %now, %globaltimer;
    sub.u64 %step, %now, %before;
    min.u64 %step, %step, 2048;
    add.u64 %spent, %spent, %step;
    mov.u64 %before, %now;
    setp.lt.u64 %more, %spent, %wanted;
    @%more bra again;
    ret;
}}
"""

DATA_BYTES = 32 << 20
STACK_BYTES = 2048
# 16 bytes each. Only with no optimisation does this compile in seconds.
CODE_STEPS = 200_000


def heavy() -> str:
    """A kernel with data, code and a stack that each need new pages. With an argument of 0 it does nothing."""
    steps = "    mad.lo.u32 %value, %value, %value, %seed;\n" * CODE_STEPS
    return f"""{HEAD}
.visible .global .align 4 .b8 table[{DATA_BYTES}];
.visible .entry heavy(.param .u64 offset)
{{
    .local .align 4 .b8 frame[{STACK_BYTES}];
    .reg .u64 %offset, %slot, %cell;
    .reg .u32 %seed, %value;
    .reg .pred %idle;
    ld.param.u64 %offset, [offset];
    setp.eq.u64 %idle, %offset, 0;
    @%idle bra done;
    mov.u64 %cell, table;
    ld.global.u32 %seed, [%cell];
    mov.u64 %slot, frame;
    st.local.u32 [%slot], %seed;
    add.u64 %slot, %slot, %offset;
    ld.local.u32 %value, [%slot];
{steps}
    st.global.u32 [%cell], %value;
done:
    ret;
}}
"""
