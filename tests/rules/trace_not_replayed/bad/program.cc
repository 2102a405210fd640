// Waits for each step's result inside the trace, or with an argument `-outside` after its end.
#include <unistd.h>
#include "legion.h"
using namespace Legion;

static bool outside;

static int step(const Task *, const std::vector<PhysicalRegion> &, Context, Runtime *) {
  return usleep(15000);
}

static void top(const Task *, const std::vector<PhysicalRegion> &, Context ctx, Runtime *runtime) {
  for (int turn = 0; turn < 20; turn++) {
    runtime->begin_trace(ctx, 4);
    Future result = runtime->execute_task(ctx, TaskLauncher(1, UntypedBuffer()));
    if (!outside) result.get_result<int>();
    runtime->end_trace(ctx, 4);
    if (outside) result.get_result<int>();
  }
}

int main(int argc, char **argv) {
  outside = argc > 1 && std::string(argv[1]) == "-outside";
  TaskVariantRegistrar top_variant(0, "top"), step_variant(1, "step");
  top_variant.add_constraint(ProcessorConstraint(Processor::LOC_PROC));
  step_variant.add_constraint(ProcessorConstraint(Processor::LOC_PROC)).set_leaf();
  Runtime::preregister_task_variant<top>(top_variant, "top");
  Runtime::preregister_task_variant<int, step>(step_variant, "step");
  Runtime::set_top_level_task_id(0);
  return Runtime::start(argc, argv);
}
