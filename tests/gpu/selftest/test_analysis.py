"""The arithmetic, on samples from a GPU that is played here, where the truth is known."""

import itertools
import unittest
from collections.abc import Sequence

from analysis.kernel_time import Kernel, Trace, covered, own_percent, raw_percent
from analysis.pids import kind_of
from analysis.samples import spread
from analysis.slices import turns, waits_for_turn

US, MS = 1000, 1_000_000


def play(lengths: Sequence[int], own: int, away: int) -> list[Kernel]:
    """Runs kernels end to end, in a process that has the GPU for `own` and then loses it for `away`."""
    done = [0, *itertools.accumulate(lengths)]
    starts = [work + work // own * away for work in done[:-1]]
    ends = [work + (work - 1) // own * away for work in done[1:]]
    return [Kernel(start, end - start, 7) for start, end in zip(starts, ends, strict=True)]


def trace(step: list[int], count: int, own: int, away: int) -> Trace:
    kernels = play(step * count, own, away)
    return Trace(count, (kernels[-1].start + kernels[-1].duration) / 1e9, kernels)


def steps(step: int, own: int, away: int) -> list[int]:
    ends = [kernel.start + kernel.duration for kernel in play([step] * 200, own, away)]
    return [after - before for before, after in itertools.pairwise(ends)]


class Slices(unittest.TestCase):
    def test_slice_and_switch_are_finer_than_a_step(self) -> None:
        for own, switch in itertools.product((1000 * US, 2097 * US, 5000 * US), (0, 25 * US, 180 * US)):
            with self.subTest(own=own, switch=switch):
                runs = [steps(step, own, own + 2 * switch) for step in range(201 * US, 206 * US, US)]
                found = turns(runs, 203 * US)
                self.assertAlmostEqual(found.slice_ns, own, delta=20 * US)
                self.assertAlmostEqual(found.switch_ns, switch, delta=10 * US)

    def test_a_stray_pause_changes_nothing(self) -> None:
        run = steps(200 * US, 2 * MS, 2200 * US)
        run[44] += 30 * MS
        self.assertEqual(turns([run], 200 * US)[1:], (2 * MS, 100 * US))

    def test_no_turns_give_no_figure(self) -> None:
        with self.assertRaisesRegex(ValueError, "took no turns"):
            turns([[200 * US] * 200], 200 * US)

    def test_an_event_waits_only_if_most_samples_do(self) -> None:
        alone = [9 * US] * 100
        self.assertTrue(waits_for_turn(alone, range(0, 2 * MS, 20 * US), 2 * MS))
        self.assertFalse(waits_for_turn(alone, [14 * US] * 90 + [40 * MS] * 10, 2 * MS))


class KernelTime(unittest.TestCase):
    # One name for both lengths, and a preempted short kernel lasts as long as a long one.
    STEP = [20 * US] * 127 + [3 * MS, 6 * MS]
    ALONE = trace(STEP, 3, 2 * MS, 0)

    def test_a_neighbours_slices_are_taken_out(self) -> None:
        for percent in (30, 50, 70):
            with self.subTest(percent=percent):
                found = own_percent(trace(self.STEP, 300, percent * 43 * US, (100 - percent) * 43 * US), self.ALONE)
                self.assertEqual(found["method"], "by kernels")
                self.assertGreater(found["raw_percent"], 90)
                self.assertAlmostEqual(found["percent"], percent, delta=0.3)

    def test_lost_records_fall_back_to_whole_steps(self) -> None:
        whole = trace(self.STEP, 200, 3 * MS, 7 * MS)
        found = own_percent(whole._replace(kernels=whole.kernels[:-9000]), self.ALONE)
        self.assertEqual(found["method"], "by steps")
        self.assertAlmostEqual(found["percent"], 30, delta=0.3)

    def test_the_lead_in_hides_saved_time(self) -> None:
        saved = [Kernel(0, 100 * MS, 1)]
        paced = [Kernel(start, 3 * MS, 1) for start in range(100 * MS, 1100 * MS, 10 * MS)]
        self.assertGreater(raw_percent(Trace(1, 1.1, saved + paced)), 36)
        self.assertEqual(raw_percent(Trace(1, 1.1, saved + paced), 100 * MS, 3 * MS), 30)

    def test_overlapping_kernels_count_once(self) -> None:
        self.assertEqual(covered([Kernel(0, 10, 1), Kernel(2, 3, 1), Kernel(8, 7, 1), Kernel(20, 50, 1)], 1, 30), 24)

    def test_an_empty_trace_is_no_share_of_zero(self) -> None:
        with self.assertRaisesRegex(ValueError, "no kernel"):
            raw_percent(Trace(10, 1, []))


class Samples(unittest.TestCase):
    def test_one_stall_shows(self) -> None:
        wanted = {"count": 1000, "least": 5, "median": 5, "mean": 105, "p99": 5, "worst": 100_005}
        self.assertEqual(spread([5] * 500 + [100_005] + [5] * 499), wanted)

    def test_kinds_of_pid(self) -> None:
        self.assertEqual(kind_of(1, False, [900], [900, 4711]), "host")
        self.assertEqual(kind_of(1, False, [900], [900, 1]), "container")
        self.assertEqual(kind_of(1, False, [900], [900]), "not listed")
        self.assertEqual(kind_of(1, False, [0], [0, 0]), "listed with no PID")
        self.assertIn("can't tell", kind_of(4711, True, [], [4711]))
