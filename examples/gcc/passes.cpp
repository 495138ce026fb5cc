// A plugin for GCC that lets a policy choose, for each function, which optional passes to skip.

#include <gcc-plugin.h>

#include <tree.h>

#include <basic-block.h>
#include <cfgloop.h>
#include <diagnostic-core.h>
#include <gimple.h>
#include <plugin-version.h>
#include <rlopt.hpp>
#include <tree-pass.h>

#include <gimple-iterator.h>

int plugin_is_GPL_compatible;

// Each bit of an action skips one group. Action 0 skips nothing, and is GCC's own choice.
static const char *const Groups[][4] = {
    {"lim", "loop2_invariant", "sccp", "cunrolli"}, {"pre", "hoist"}, {"threadfull", "ifcombine"}};
static rlopt::Advisor Advisor;
static size_t Action;
static const char *Model, *Log, *Seed;

static void decide(void *, void *) {
  // Each count is taken in the whole function, and again in its loops.
  static const char *const Names[][2] = {{"statements", "loop_statements"}, {"calls", "loop_calls"},
                                         {"branches", "loop_branches"},     {"loads", "loop_loads"},
                                         {"stores", "loop_stores"},         {"phis", "loop_phis"}};
  int Counts[6][2] = {};
  basic_block Block;
  FOR_EACH_BB_FN(Block, cfun) {
    auto Count = [&](int Kind, bool Is) { Counts[Kind][bb_loop_depth(Block) > 0] += Is; };
    for (auto It = gsi_start_nondebug_bb(Block); !gsi_end_p(It); gsi_next_nondebug(&It)) {
      gimple *Statement = gsi_stmt(It);
      Count(0, true);
      Count(1, is_gimple_call(Statement));
      Count(2, gimple_code(Statement) == GIMPLE_COND);
      Count(3, gimple_assign_load_p(Statement));
      Count(4, gimple_store_p(Statement));
    }
    for (auto It = gsi_start_phis(Block); !gsi_end_p(It); gsi_next(&It))
      Count(5, !virtual_operand_p(gimple_phi_result(It.phi())));
  }
  for (int Kind = 0; Kind < 6; ++Kind) {
    Advisor.set(Names[Kind][0], Counts[Kind][0] + Counts[Kind][1]);
    Advisor.set(Names[Kind][1], Counts[Kind][1]);
  }
  Advisor.set("blocks", n_basic_blocks_for_fn(cfun));
  Advisor.set("parameters", list_length(DECL_ARGUMENTS(cfun->decl)));
  Action = Advisor.choose(1 << ARRAY_SIZE(Groups), 0);
  // A function's size is not known yet, so rollout.sh looks it up by this name.
  if (Log)
    puts(IDENTIFIER_POINTER(DECL_ASSEMBLER_NAME(cfun->decl)));
}

static void gate(void *Runs, void *) {
  for (size_t Group = 0; Group < ARRAY_SIZE(Groups); ++Group)
    for (const char *Pass : Groups[Group])
      if (Action >> Group & 1 && Pass && !strcmp(Pass, current_pass->name))
        *static_cast<bool *>(Runs) = false;
}

static void report(rlopt::Status Status) {
  if (!Status.ok())
    inform(UNKNOWN_LOCATION, "rlopt: %s", Status.message());
}

int plugin_init(plugin_name_args *Plugin, plugin_gcc_version *Version) {
  for (const plugin_argument *It = Plugin->argv; It != Plugin->argv + Plugin->argc; ++It)
    (!strcmp(It->key, "log") ? Log : !strcmp(It->key, "seed") ? Seed : Model) = It->value;
  report(Advisor.open(Model, Log, Seed));
  auto On = [&](int Event, plugin_callback_func Callback) {
    register_callback(Plugin->base_name, Event, Callback, nullptr);
  };
  On(PLUGIN_ALL_PASSES_START, decide);
  On(PLUGIN_OVERRIDE_GATE, gate);
  On(PLUGIN_ALL_PASSES_END, [](void *, void *) { Action = 0; });
  On(PLUGIN_FINISH, [](void *, void *) { report(Advisor.close()); });
  return !plugin_default_version_check(Version, &gcc_version);
}
