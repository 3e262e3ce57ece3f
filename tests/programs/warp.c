/* A warp's shuffles and votes, on which the simulator of PTX must agree with a real GPU. For sm_70 and later. */
#include <unibin/kernel.h>

#define SHUFFLE(mode, to, lanes, bounds) \
    __asm__ volatile("shfl.sync." #mode ".b32 %0, %1, %2, %3, -1;" : "=r"(to) : "r"(lane), "n"(lanes), "n"(bounds))
#define VOTE(to, condition, text) \
    __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; " text " }" : "=r"(to) : "r"((int)(condition)))

UNIBIN_KERNEL(warp, (unsigned *, out)) {
    int lane = unibin_thread_id() % 32;
    unsigned *own = out + 7 * unibin_thread_id();
    SHUFFLE(down, own[0], 3, 31);
    SHUFFLE(up, own[1], 3, 0);
    SHUFFLE(bfly, own[2], 5, 31);
    SHUFFLE(idx, own[3], 2, 24 << 8 | 31); /* within groups of 8 */
    VOTE(own[4], lane % 2, "vote.sync.ballot.b32 %0, p, -1;");
    VOTE(own[5], lane != 7, "vote.sync.all.pred p, p, -1; selp.u32 %0, 1, 0, p;");
    VOTE(own[6], lane == 7, "vote.sync.any.pred p, p, -1; selp.u32 %0, 1, 0, p;");
}
