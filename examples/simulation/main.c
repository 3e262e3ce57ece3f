/* A stencil and a histogram from a static library, and an n-body step from a shared one. */
#include <math.h>
#include <unibin.h>

#include "fields/fields.h"
#include "particles/particles.h"

enum { CELLS = 1024, BINS = 4, BODIES = 64 };

int main(int argc, char **argv) {
    unibin_device_info device;
    UNIBIN_CHECK(unibin_init_args(&argc, argv));
    UNIBIN_CHECK(unibin_get_device_info(UNIBIN_DEFAULT, &device));

    float heat[CELLS], total = 0;
    int counts[BINS] = {0};
    for (int i = 0; i < CELLS; i++) heat[i] = i < CELLS / 4;
    diffuse_and_count(CELLS, heat, 4, BINS, counts);
    for (int i = 0; i < CELLS; i++) total += heat[i];

    struct body old[BODIES], next[BODIES];
    float momentum = 0;
    for (int i = 0; i < BODIES; i++) old[i] = (struct body){{(float)(i % 8), (float)(i / 8)}, {0, 0}};
    advance(BODIES, old, next, 0.01f);
    for (int i = 0; i < BODIES; i++) momentum += next[i].velocity[0];

    /* Heat and momentum are conserved, and the corner falls inwards. */
    int is_correct = total == CELLS / 4 && fabsf(momentum) < 1e-5f && next[0].position[0] > 0;
    printf("on %s: bins %d %d %d %d: %s\n", device.architecture, counts[0], counts[1], counts[2], counts[3],
           is_correct ? "correct" : "WRONG");
    return !is_correct;
}
