// A particle-in-cell loop whose tasks only sleep. `-fault NAME` gives it one classic fault:
//   skew    one piece of `deposit`, another in each step, has most of the particles
//   share   `deposit` asks to write the whole grid, and not to reduce to it
//   lock    `deposit` reduces to it with exclusive coherence
//   gather  `solve` is one task
//   test    the top-level task tests the energy in each step
//   search  the mapper searches at length for where `push` should run
//   fresh   the mapper makes new instances for `push`
//   dust    `collide` has 512 pieces
//   host    the top-level task plans each step itself
//   crowd   the mapper puts all of `push` on one processor
// `-steps N` sets the number of steps, and `-trace 1` traces them. Run it with `-ll:cpu 4`.
#include <unistd.h>

#include <cstring>
#include <string>

#include "legion.h"
#include "mappers/default_mapper.h"

using namespace Legion;
using namespace Legion::Mapping;

enum { SIMULATE, DEPOSIT, SOLVE, PUSH, COLLIDE };
enum { POSITION, VELOCITY, CHARGE, FORCE };
const int PIECES = 4;

static std::string option(const char *name, const char *fallback) {
  const InputArgs &args = Runtime::get_input_args();
  for (int i = 1; i + 1 < args.argc; i++)
    if (!strcmp(args.argv[i], name)) return args.argv[i + 1];
  return fallback;
}
static bool has(const char *fault) { return option("-fault", "") == fault; }

struct Work {
  int micros, crowded_piece;
};

static double work(const Task *task, const std::vector<PhysicalRegion> &regions, Context, Runtime *) {
  // Legion logs a privilege when the task makes an accessor.
  for (size_t i = 0; i < regions.size(); i++)
    for (FieldID field : task->regions[i].privilege_fields) {
      PrivilegeMode mode = task->regions[i].privilege;
      if (mode == LEGION_READ_ONLY) FieldAccessor<LEGION_READ_ONLY, double, 1> in(regions[i], field);
      else if (mode != LEGION_REDUCE) FieldAccessor<LEGION_WRITE_DISCARD, double, 1> out(regions[i], field);
    }
  const Work &w = *static_cast<const Work *>(task->args);
  bool is_crowded = w.crowded_piece >= 0 && task->index_point[0] == w.crowded_piece;
  usleep(w.crowded_piece < 0 ? w.micros : is_crowded ? 3 * w.micros : w.micros / 3);
  return 1.0;
}

static bool has_blown_up(const Future &energy) {
  return energy.get_result<double>(true) > 1e9;  // the wait
}

static void simulate(const Task *, const std::vector<PhysicalRegion> &, Context ctx, Runtime *rt) {
  auto region = [&](long size, FieldID first, FieldID second, const char *name) {
    FieldSpace fields = rt->create_field_space(ctx);
    FieldAllocator allocator = rt->create_field_allocator(ctx, fields);
    for (FieldID field : {first, second}) allocator.allocate_field(sizeof(double), field);
    rt->attach_name(fields, first, name);
    LogicalRegion made = rt->create_logical_region(ctx, rt->create_index_space(ctx, Rect<1>(0, size - 1)), fields);
    for (FieldID field : {first, second}) rt->fill_field(ctx, made, made, field, 0.0);
    return made;
  };
  auto split = [&](LogicalRegion whole, IndexSpace colors) {
    return rt->get_logical_partition(whole, rt->create_equal_partition(ctx, whole.get_index_space(), colors));
  };
  auto piece = [](LogicalPartition part, PrivilegeMode mode, LogicalRegion whole, FieldID field) {
    return RegionRequirement(part, 0, mode, LEGION_EXCLUSIVE, whole).add_field(field);
  };
  auto all = [](LogicalRegion whole, PrivilegeMode mode, FieldID field) {
    return RegionRequirement(whole, mode, LEGION_EXCLUSIVE, whole).add_field(field);
  };
  auto launch = [&](TaskID id, IndexSpace colors, Work w, std::vector<RegionRequirement> needs) {
    IndexTaskLauncher launcher(id, colors, UntypedBuffer(&w, sizeof w), ArgumentMap());
    launcher.region_requirements = needs;
    if (id == PUSH) return rt->execute_index_space(ctx, launcher, LEGION_REDOP_SUM_FLOAT64);
    rt->execute_index_space(ctx, launcher);
    return Future();
  };
  auto launch_one = [&](TaskID id, Work w, std::vector<RegionRequirement> needs, MappingTagID processor) {
    TaskLauncher launcher(id, UntypedBuffer(&w, sizeof w), Predicate::TRUE_PRED, 0, processor << 16);
    launcher.region_requirements = needs;
    rt->execute_task(ctx, launcher);
  };

  const int cells = has("dust") ? 512 : PIECES;
  LogicalRegion particles = region(has("fresh") ? 8 << 20 : 1 << 14, POSITION, VELOCITY, "position");
  LogicalRegion grid = region(256, CHARGE, FORCE, "charge");
  IndexSpace pieces = rt->create_index_space(ctx, Rect<1>(0, PIECES - 1));
  IndexSpace cell_colors = rt->create_index_space(ctx, Rect<1>(0, cells - 1));
  LogicalPartition bunches = split(particles, pieces), slabs = split(grid, pieces);
  LogicalPartition by_cell = has("dust") ? split(particles, cell_colors) : bunches;

  const bool is_traced = option("-trace", "0") == "1";
  for (int step = 0, steps = std::stoi(option("-steps", "12")); step < steps; step++) {
    if (is_traced) rt->begin_trace(ctx, 1);
    if (has("share"))
      for (int at = 0; at < PIECES; at++) {
        RegionRequirement own(rt->get_logical_subregion_by_color(bunches, at), LEGION_READ_ONLY, LEGION_EXCLUSIVE, particles);
        launch_one(DEPOSIT, {15000, -1}, {own.add_field(POSITION), all(grid, LEGION_READ_WRITE, CHARGE)}, at);
      }
    else
      launch(DEPOSIT, pieces, {15000, has("skew") ? step % PIECES : -1},
             {piece(bunches, LEGION_READ_ONLY, particles, POSITION),
              RegionRequirement(grid, LEGION_REDOP_SUM_FLOAT64, has("lock") ? LEGION_EXCLUSIVE : LEGION_SIMULTANEOUS, grid).add_field(CHARGE)});
    if (has("gather"))
      launch_one(SOLVE, {40000, -1}, {all(grid, LEGION_READ_ONLY, CHARGE), all(grid, LEGION_WRITE_DISCARD, FORCE)}, step % PIECES);
    else
      launch(SOLVE, pieces, {10000, -1}, {all(grid, LEGION_READ_ONLY, CHARGE), piece(slabs, LEGION_WRITE_DISCARD, grid, FORCE)});
    launch(COLLIDE, cell_colors, {20000 / cells, -1}, {piece(by_cell, LEGION_READ_WRITE, particles, VELOCITY)});
    Future energy = launch(PUSH, pieces, {15000, -1},
                           {piece(bunches, LEGION_READ_WRITE, particles, POSITION).add_field(VELOCITY), all(grid, LEGION_READ_ONLY, FORCE)});
    if (is_traced) rt->end_trace(ctx, 1);
    if (has("test") && has_blown_up(energy)) break;
    usleep(has("host") ? 90000 : has("test") ? 25000 : 0);
  }
}

// Gives each piece a processor. With `-ll:cpu 5`, the top-level task has one to itself.
class PlasmaMapper : public DefaultMapper {
  Processor worker(size_t piece) const { return local_cpus[local_cpus.size() - 1 - piece % PIECES % local_cpus.size()]; }

 public:
  using DefaultMapper::DefaultMapper;

  void select_task_options(const MapperContext ctx, const Task &task, TaskOptions &out) override {
    DefaultMapper::select_task_options(ctx, task, out);
    if (task.task_id != SIMULATE && !task.is_index_space) out.initial_proc = worker(task.tag >> 16);
  }
  void slice_task(const MapperContext, const Task &task, const SliceTaskInput &in, SliceTaskOutput &out) override {
    if (task.task_id == PUSH && has("search")) usleep(90000);
    const long each = in.domain.get_volume() / PIECES;
    for (long at = 0; at < PIECES; at++) {
      Processor target = worker(task.task_id == PUSH && has("crowd") ? 0 : at);
      out.slices.push_back(TaskSlice(Rect<1>(at * each, at * each + each - 1), target, false, false));
    }
  }
  void map_task(const MapperContext ctx, const Task &task, const MapTaskInput &in, MapTaskOutput &out) override {
    DefaultMapper::map_task(ctx, task, in, out);
    out.target_procs = {task.target_proc};
    if (task.task_id != PUSH || !has("fresh")) return;
    LayoutConstraintSet layout;
    layout.add_constraint(FieldConstraint(task.regions[0].privilege_fields, false, false));
    layout.add_constraint(OrderingConstraint(std::vector<DimensionKind>{LEGION_DIM_X, LEGION_DIM_F}, false));
    Memory memory = out.chosen_instances[0][0].get_location();
    out.chosen_instances[0].resize(1);
    if (!runtime->create_physical_instance(ctx, memory, layout, {task.regions[0].region}, out.chosen_instances[0][0], true, LEGION_GC_FIRST_PRIORITY))
      default_report_failed_instance_creation(task, 0, task.target_proc, memory, 0);
  }
};

static void add_mappers(Machine machine, Runtime *rt, const std::set<Processor> &local) {
  for (Processor processor : local)
    rt->replace_default_mapper(new PlasmaMapper(rt->get_mapper_runtime(), machine, processor, "plasma"), processor);
}

int main(int argc, char **argv) {
  auto on_cpu = [](TaskID id, const char *name) {
    TaskVariantRegistrar variant(id, name);
    variant.add_constraint(ProcessorConstraint(Processor::LOC_PROC));
    variant.set_leaf(id != SIMULATE);
    return variant;
  };
  Runtime::set_top_level_task_id(SIMULATE);
  Runtime::preregister_task_variant<simulate>(on_cpu(SIMULATE, "simulate"), "simulate");
  const std::pair<TaskID, const char *> tasks[] = {{DEPOSIT, "deposit"}, {SOLVE, "solve"}, {PUSH, "push"}, {COLLIDE, "collide"}};
  for (auto [id, name] : tasks) Runtime::preregister_task_variant<double, work>(on_cpu(id, name), name);
  Runtime::add_registration_callback(add_mappers);
  return Runtime::start(argc, argv);
}
