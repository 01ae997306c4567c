/* Feeds readings to a compiled tf.Module, whose variables carry over between calls. */
#include <stdio.h>
#include <stdlib.h>

#include "stats.h"

static const float kReadings[3][3] = {{1, 2, -1}, {6}, {-3, 4, 7}};
static const int64_t kCounts[3] = {3, 1, 3};

static char workspace[1 << 16];

int main(void) {
  /* Zeroed state stands for the values in the checkpoint. */
  graft_context context = {.workspace = workspace,
                           .workspace_size = sizeof workspace,
                           .state = calloc(1, STATS_STATE_SIZE),
                           .state_size = STATS_STATE_SIZE};
  graft_status status = GRAFT_OK;
  for (int i = 0; i < 3 && status == GRAFT_OK; ++i) {
    const stats_add_dims dims = {.readings_dim0 = kCounts[i]};
    const stats_add_args args = {.readings = kReadings[i]};
    status = stats_add(&context, &dims, &args, NULL);

    int32_t count;
    float mean;
    const stats_summary_results results = {.count = &count, .mean = &mean};
    if (status == GRAFT_OK) status = stats_summary(&context, NULL, &results);
    if (status == GRAFT_OK) printf("%d readings, mean %.2f\n", (int)count, mean);
  }
  if (status != GRAFT_OK) fprintf(stderr, "%s\n", context.error);
  free(context.state);
  return status == GRAFT_OK ? 0 : 1;
}
