// The time of the simulated GPUs, shared by all processes of the machine. Each
// process has a queue of work on each GPU. A GPU runs one queue at a time, and
// moves on when that is empty or has had its slice.
#pragma once

#include "machine.h"

struct queue;

// This process's queue on a GPU.
struct queue *engine_queue(const struct sim_gpu *gpu);

// A position is the total of all work put in a queue, in nanoseconds. These
// return the position at which the new work ends.
uint64_t engine_submit(struct queue *queue, uint64_t duration);

// The same for work that first spins until as many ranks have submitted it.
uint64_t engine_submit_collective(struct queue *queue, uint64_t duration, uint64_t round, unsigned ranks);

// Asks for the time at which a position is reached, and returns a ticket for it.
// Sets *time instead where it has been reached already.
uint64_t engine_mark(struct queue *queue, uint64_t position, uint64_t *time);

// Returns 0 until the ticket's position is reached.
uint64_t engine_time_of(struct queue *queue, uint64_t ticket);

// UINT64_MAX waits for all that has been submitted.
void engine_wait(struct queue *queue, uint64_t position);

// How long the GPU has really run this queue, and as of when.
uint64_t engine_busy(struct queue *queue, uint64_t *now);
