/* Streams, events and host callbacks. Work stays undone until something waits for it, and then runs in a seeded order
 * that keeps only what streams and events promise. Its place on the virtual clock is fixed when it is submitted. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "sim.h"

/* The handles 0, 1 and 2 stand for a device's default streams, which are all one here. */
enum { DEFAULT_HANDLES = 3, NON_BLOCKING = 1 };

struct sim_stream {
    enum sim_kind kind;
    int device;
    bool is_blocking, is_destroyed;
    struct sim_work *first, *last;
    uint64_t submitted, done, free_at;
    int callbacks; /* that are queued */
    struct sim_stream *next;
};

/* The moment when a stream has done so much of its work. With no stream, it has passed. */
struct sim_point {
    struct sim_stream *stream;
    uint64_t count, time;
};

struct event {
    enum sim_kind kind;
    int device;
    struct sim_point point;
};

struct callback {
    struct sim_work work;
    void (*plain)(void *), (*told)(void *, int, void *), *stream, *data;
};

/* One that is destroyed stays allocated, since points may name it, and stays in this list until it is idle. */
static struct sim_stream *streams;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static _Thread_local bool is_callback_thread;

static uint64_t later(uint64_t a, uint64_t b) { return a > b ? a : b; }
static struct sim_point end_of(struct sim_stream *stream) {
    return (struct sim_point){stream, stream->submitted, stream->free_at};
}
static bool has_passed(struct sim_point point) { return !point.stream || point.stream->done >= point.count; }

static struct sim_stream *new_stream(int device, bool is_blocking) {
    struct sim_stream *stream = sim_new(SIM_STREAM, sizeof *stream);
    stream->device = device, stream->is_blocking = is_blocking, stream->next = streams;
    return streams = stream;
}

int sim_create_stream(int device, unsigned flags, void **handle) {
    if (sim_usable(device) || flags > NON_BLOCKING) return sim_usable(device) ?: SIM_INVALID_VALUE;
    *handle = new_stream(device, !flags);
    return SIM_OK;
}

static struct sim_stream *stream_of(int device, void *handle) {
    if ((uintptr_t)handle >= DEFAULT_HANDLES) return sim_find(SIM_STREAM, handle);
    if (sim_check(device)) return NULL;
    if (!sim_devices[device].legacy_stream) sim_devices[device].legacy_stream = new_stream(device, true);
    return sim_devices[device].legacy_stream;
}

int sim_device_of(int device, void *handle) {
    struct sim_stream *stream = stream_of(device, handle);
    return stream ? stream->device : -1;
}

/* It does not wait. The work goes on. */
int sim_destroy_stream(void *handle) {
    struct sim_stream *stream = sim_find(SIM_STREAM, handle);
    if (!stream) return SIM_INVALID_HANDLE;
    stream->is_destroyed = true;
    sim_forget(stream);
    return SIM_OK;
}

/* ---- Submitting ---- */

static void put_after(struct sim_work *work, struct sim_point point) {
    work->after = reallocarray(work->after, work->after_count + 1, sizeof point);
    work->after[work->after_count++] = point;
}

/* The default stream and blocking streams wait for each other. */
static bool are_tied(struct sim_stream *one, struct sim_stream *other) {
    struct sim_stream *legacy = sim_devices[one->device].legacy_stream;
    return one != other && one->device == other->device && one->is_blocking && other->is_blocking &&
           (one == legacy || other == legacy);
}

void sim_enqueue(int current, void *handle, struct sim_work *work, enum sim_engine engine, uint64_t nanoseconds) {
    struct sim_stream *stream = stream_of(current, handle);
    struct sim_device *device = &sim_devices[work->device = stream->device];
    for (struct sim_stream *other = streams; other && device->legacy_stream; other = other->next)
        if (are_tied(stream, other)) put_after(work, end_of(other));
    uint64_t start = later(later(sim_counters.clock, stream->free_at), device->not_before);
    for (size_t i = 0; i < work->after_count; i++) start = later(start, work->after[i].time);
    if (engine != SIM_NO_ENGINE) {
        start = later(start, device->free_at[engine]);
        device->free_at[engine] = start + nanoseconds, sim_counters.busy[engine] += nanoseconds;
    }
    stream->free_at = start + nanoseconds, stream->submitted++;
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
}

void sim_serialise(int device) {
    for (struct sim_stream *stream = streams; stream; stream = stream->next)
        if (stream->device == device)
            sim_devices[device].not_before = later(sim_devices[device].not_before, stream->free_at);
}

/* ---- Running ---- */

static void call_back(struct sim_work *work) {
    struct callback *callback = (struct callback *)work;
    int fault = sim_devices[work->device].fault;
    pthread_mutex_unlock(&sim_lock);
    if (callback->told) callback->told(callback->stream, fault, callback->data);
    else if (!fault) callback->plain(callback->data);
    pthread_mutex_lock(&sim_lock);
}

/* The stream whose first work must be done before that of `stream`, and can be. It may be `stream` itself. */
static struct sim_stream *leader(struct sim_stream *stream) {
    for (size_t i = 0; i < stream->first->after_count; i++)
        if (!has_passed(stream->first->after[i])) return leader(stream->first->after[i].stream);
    return stream;
}

/* Does one piece of work: as often as not, one that `wanted` does not need. Callbacks are left to their thread. */
static bool step(struct sim_stream *wanted) {
    struct sim_stream *chosen = leader(wanted), *other = NULL;
    uint64_t busy = 0;
    for (struct sim_stream **link = &streams, *stream; (stream = *link);) {
        if (stream->first && sim_random() % ++busy == 0) other = leader(stream);
        if (stream->is_destroyed && !stream->first && stream->free_at <= sim_counters.clock) *link = stream->next;
        else link = &stream->next;
    }
    if (sim_random() % 2 && other->first->run != call_back) chosen = other;
    struct sim_work *work = chosen->first;
    if (work->run == call_back && !is_callback_thread) return false;
    if (work->run) work->run(work);
    chosen->first = work->next, chosen->done++, chosen->callbacks -= work->run == call_back;
    free(work->after), free(work);
    pthread_cond_broadcast(&changed);
    return true;
}

static void reach(struct sim_point point) {
    while (!has_passed(point))
        if (!step(point.stream)) pthread_cond_wait(&changed, &sim_lock);
    sim_counters.clock = later(sim_counters.clock, point.time);
    if (!sim_count_busy_streams()) sim_guard_managed(false);
}

static bool has_callback_thread;

/* A callback runs though nothing waits for it. All share one thread, which ends when none is left. */
static void *serve_callbacks(void *unused) {
    is_callback_thread = true;
    pthread_mutex_lock(&sim_lock);
    for (struct sim_stream *stream = streams; stream;)
        stream = stream->callbacks ? (step(stream), streams) : stream->next;
    has_callback_thread = false;
    pthread_mutex_unlock(&sim_lock);
    return unused;
}

bool sim_is_in_callback(void) { return is_callback_thread; }

int sim_call_back(int device, void *handle, void (*plain)(void *), void (*told)(void *, int, void *), void *data) {
    struct sim_stream *stream = stream_of(device, handle);
    if (!stream) return SIM_INVALID_HANDLE;
    struct callback *callback = malloc(sizeof *callback);
    *callback = (struct callback){{.run = call_back}, plain, told, handle, data};
    sim_enqueue(device, handle, &callback->work, SIM_NO_ENGINE, 0);
    stream->callbacks++;
    if (!has_callback_thread) {
        pthread_t thread;
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        if (pthread_create(&thread, NULL, serve_callbacks, NULL)) sim_give_up("there is no thread for callbacks");
        has_callback_thread = !pthread_detach(thread);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    pthread_cond_broadcast(&changed);
    return SIM_OK;
}

/* ---- Waiting ---- */

/* The end of all that has been submitted to a stream, and to those that it is tied to if it is the default one. */
static struct sim_point mark(struct sim_stream *stream) {
    if (stream == sim_devices[stream->device].legacy_stream)
        sim_enqueue(stream->device, NULL, calloc(1, sizeof(struct sim_work)), SIM_NO_ENGINE, 0);
    return end_of(stream);
}

static void reach_end_of_device(int device) {
    size_t count = 0;
    struct sim_point *ends = NULL;
    for (struct sim_stream *stream = streams; stream; stream = stream->next)
        if (stream->device == device)
            ends = reallocarray(ends, count + 1, sizeof *ends), ends[count++] = end_of(stream);
    while (count) reach(ends[--count]);
    free(ends);
}

/* By default a pool gives back what is idle whenever the host waits. */
static int end_wait(int number) {
    struct sim_device *device = &sim_devices[number];
    if (device->idle_in_pool > device->pool_threshold) device->idle_in_pool = device->pool_threshold;
    sim_counters.waits++;
    return device->fault;
}

int sim_wait_for_stream(int device, void *handle) {
    struct sim_stream *stream = stream_of(device, handle);
    return stream ? (reach(mark(stream)), end_wait(stream->device)) : SIM_INVALID_HANDLE;
}

int sim_wait_for_device(int device) { return sim_check(device) ?: (reach_end_of_device(device), end_wait(device)); }

void sim_stall(int device, void *handle, bool everything, bool drains) {
    sim_counters.stalls++;
    if (everything && drains) reach_end_of_device(device);
    else if (everything)
        sim_serialise(device), sim_counters.clock = later(sim_counters.clock, sim_devices[device].not_before);
    else if (drains) reach(end_of(stream_of(device, handle)));
    else sim_counters.clock = later(sim_counters.clock, stream_of(device, handle)->free_at);
}

/* Each time that it is asked, the work gets one step further. */
static int ask(struct sim_point point, int device) {
    if (has_passed(point)) return reach(point), sim_devices[device].fault;
    step(point.stream);
    return SIM_NOT_READY;
}

int sim_query_stream(int device, void *handle) {
    struct sim_stream *stream = stream_of(device, handle);
    if (!stream) return SIM_INVALID_HANDLE;
    for (struct sim_stream *other = streams; other && stream == sim_devices[stream->device].legacy_stream;
         other = other->next)
        if (are_tied(stream, other) && other->first) return ask(end_of(other), stream->device);
    return ask(end_of(stream), stream->device);
}

int sim_count_busy_streams(void) {
    int count = 0;
    for (struct sim_stream *stream = streams; stream; stream = stream->next) count += stream->first != NULL;
    return count;
}

/* ---- Events. One that has not been recorded has passed. ---- */

int sim_create_event(int device, void **handle) {
    if (sim_usable(device)) return sim_usable(device);
    ((struct event *)(*handle = sim_new(SIM_EVENT, sizeof(struct event))))->device = device;
    return SIM_OK;
}

int sim_destroy_event(void *handle) {
    return sim_find(SIM_EVENT, handle) ? (sim_forget(handle), free(handle), SIM_OK) : SIM_INVALID_HANDLE;
}

int sim_record(int device, void *event_handle, void *stream_handle) {
    struct event *event = sim_find(SIM_EVENT, event_handle);
    struct sim_stream *stream = stream_of(device, stream_handle);
    if (!event || !stream) return SIM_INVALID_HANDLE;
    if (event->device != stream->device) return sim_misuse(SIM_INVALID_HANDLE, "an event on another device's stream");
    event->point = mark(stream);
    event->point.time = later(event->point.time, sim_counters.clock);
    return SIM_OK;
}

int sim_follow(int device, void *stream, void *handle) {
    struct event *event = sim_find(SIM_EVENT, handle);
    if (!event || !stream_of(device, stream)) return SIM_INVALID_HANDLE;
    struct sim_work *work = calloc(1, sizeof *work);
    put_after(work, event->point);
    sim_enqueue(device, stream, work, SIM_NO_ENGINE, 0);
    return SIM_OK;
}

int sim_wait_for_event(void *handle, bool only_asks) {
    struct event *event = sim_find(SIM_EVENT, handle);
    if (!event) return SIM_INVALID_HANDLE;
    int device = event->device;
    return only_asks ? ask(event->point, device) : (reach(event->point), end_wait(device));
}

int sim_elapsed(float *milliseconds, void *start_handle, void *end_handle) {
    struct event *start = sim_find(SIM_EVENT, start_handle), *end = sim_find(SIM_EVENT, end_handle);
    if (!start || !end || !start->point.stream || !end->point.stream) return SIM_INVALID_HANDLE;
    if (!has_passed(start->point) || !has_passed(end->point)) return SIM_NOT_READY;
    *milliseconds = (float)(int64_t)(end->point.time - start->point.time) / 1e6f;
    return SIM_OK;
}
