"""Every case, those of most worth first, so that a slow machine loses the least."""

from functools import partial

from runner import Case

from cases import caps, card, charge, frameworks, overhead, questions, timings


def pytorch_held(name: str, allocator: str) -> Case:
    variables = {"PYTORCH_CUDA_ALLOC_CONF": allocator}
    return Case(name, partial(frameworks.held, "workloads.allocators:pytorch", variables), 25, "torch")


JAX_ASKS_AS_IT_GOES = {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}

CASES = [
    Case("card", card.identify, 30),
    Case("card-state", card.state, 10),
    # These use no limiter, so no fault of the limiter can cost their answers.
    Case("event-pairs", timings.event_pairs, 25),
    Case("time-slices", timings.time_slices, 30),
    Case("copies", timings.copies, 15),
    Case("events-with-no-context", questions.events_with_no_context, 10),
    Case("kernel-names", questions.kernel_names, 20),
    Case("green-context", questions.green_context, 10),
    Case("page-sizes", questions.page_sizes, 15),
    Case("nvml-pids", questions.nvml_pids, 15),
    Case("lazy-loading", questions.lazy_loading, 35),
    Case("discovery", card.discovery, 10),
    Case("nvidia-smi", card.smi_in_share, 10),
    Case("caps-uneven-kernels", caps.by_known_kernels, 30),
    Case("pytorch", card.pytorch, 60, "torch"),
    Case("charge", charge.after_each_stage, 80, "torch"),
    Case("small-gemms", overhead.small_gemms, 80, "torch"),
    Case("caps-mixed-gemms", partial(caps.by_profiler, "mixed_gemms"), 60, "torch"),
    Case("caps-prefill-decode", partial(caps.by_profiler, "prefill_and_decode"), 60, "torch"),
    Case("charge-at-the-limit", charge.at_the_limit, 25),
    Case("own-processes", frameworks.own_processes, 15),
    pytorch_held("held-pytorch", ""),
    pytorch_held("held-expandable-segments", "expandable_segments:True"),
    pytorch_held("held-malloc-async", "backend:cudaMallocAsync"),
    Case("graphs", partial(frameworks.right_under_cap, "workloads.features:graph"), 25, "torch"),
    Case("shares-by-rate", caps.by_rate, 50, "torch"),
    Case("training", overhead.training, 45, "torch"),
    Case("held-runtime", partial(frameworks.held, "workloads.allocators:runtime", {}), 25, "torch"),
    Case("data-loader", partial(frameworks.right_under_cap, "workloads.features:loader"), 25, "torch"),
    Case("held-jax", partial(frameworks.held, "workloads.allocators:jax", JAX_ASKS_AS_IT_GOES), 40, "jax"),
    Case("held-cupy", partial(frameworks.held, "workloads.allocators:cupy", {}), 25, "cupy"),
    Case("compile", partial(frameworks.right_under_cap, "workloads.features:compiled"), 60, "torch"),
]
