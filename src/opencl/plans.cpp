#include "opencl/plans.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/clock.h"

namespace clove::opencl {
namespace {

using steps::Role;

// A built kernel may allow smaller groups than its device does.
bool fits(cl_kernel kernel, uint32_t group, const DeviceProfile& profile) {
  const auto ask = [&]<typename T>(T, cl_kernel_work_group_info name) {
    return query<T>(api().clGetKernelWorkGroupInfo, kernel, profile.id, name);
  };
  return (profile.quirks.understates_group_limit || ask(size_t{}, CL_KERNEL_WORK_GROUP_SIZE) >= group) &&
         ask(cl_ulong{}, CL_KERNEL_LOCAL_MEM_SIZE) <= profile.local_memory;
}

std::string kernels_of(std::span<const Launch> launches) {
  std::vector<std::string_view> names;
  for (const Launch& launch : launches) {
    if (!std::ranges::contains(names, launch.program.kernel)) names.emplace_back(launch.program.kernel);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

PlanKey::PlanKey(std::optional<steps::StepRange> range, Role batch_role, uint32_t batch_columns, bool is_opening)
    : steps(range),
      role(batch_role),
      columns(std::bit_ceil(std::max(batch_columns, role == Role::prefill ? 32U : 1U))),
      opening(is_opening) {}

Plans::Plans(Resident& resident, Programs& programs, const Tuning& tuning, const Options& options)
    : resident_(resident),
      programs_(programs),
      options_(options),
      variants_(resident.model, resident.device.profile(), tuning, options.store->supply()),
      self_check_(*options.store) {}

std::string Plans::name_of(size_t step) const {
  return step < resident_.model.steps.size() ? resident_.model.steps[step].name : "sampling";
}

uint32_t Plans::context_of(const PlanKey& key) const {
  return std::min(resident_.capacity.context, key.opening ? steps::kWidestDecode : UINT32_MAX);
}

std::vector<Launch> Plans::lower(const PlanKey& key) {
  Lowering lowering(resident_, variants_, key.role, key.columns, context_of(key));
  if (key.steps) {
    lowering.add_steps(key.steps->first, key.steps->end);
  } else {
    lowering.add_sampling();
  }
  return lowering.take();
}

std::optional<Plans::Fault> Plans::examine(const Subject& subject) {
  const std::span<const Launch> launches = subject.launches_of(subject.step);
  Finding finding = {name_of(subject.step), subject.role, subject.columns, kernels_of(launches),
                     subject.is_supplied() ? "library" : variants_.of(subject.step, subject.role).name};
  Fault fault = {subject.step, subject.is_supplied()};
  for (const ProgramSpec& spec : programs_of(launches)) {
    const Program& program = programs_.at(spec);
    if (program.from_pack && program.handle) fault.packed.push_back(spec);
    if (!program.handle) {
      fault.what = program.failure;
    } else if (const Owned<cl_kernel> kernel(api().clCreateKernel(program.handle.get(), spec.kernel.c_str(), nullptr));
               !kernel) {
      fault.what = fmt::format("the driver finds no kernel {} in its program", spec.kernel);
    } else if (!fits(kernel.get(), spec.group_size, resident_.device.profile())) {
      const std::string what = fmt::format("the kernel {} is too large for groups of {}", spec.kernel, spec.group_size);
      return Fault{subject.step, fault.is_supplied, what, spec.maker == Maker::clove ? spec.group_size : 0};
    }
  }
  if (fault.what.empty() && options_.checks) {
    Clock clock;
    const auto [verdict, is_new] = self_check_.check(subject);
    if (is_new)
      options_.log(LogLevel::detail,
                   fmt::format("checked '{}' in {:.2f} s: error {:.1e}", finding.step, clock.lap(), verdict.error));
    if (!verdict.fault.empty()) fault.what = fmt::format("its kernels ({}) {}", finding.kernels, verdict.fault);
    if (!is_new && fault.what.empty()) return {};
    finding.error = verdict.error;
  }
  finding.fault = fault.what;
  options_.report(finding);
  return fault.what.empty() ? std::nullopt : std::optional(fault);
}

// Each layer repeats the programs of the one before, mostly.
std::optional<Plans::Fault> Plans::find_fault(const PlanKey& key, std::span<const Launch> launches) {
  std::set<std::set<ProgramSpec>> seen;
  for (Subject subject = {resident_, variants_, programs_, key.role, key.columns, context_of(key), launches};
       const Launch& launch : launches) {
    subject.step = launch.step;
    const std::span<const Launch> own = subject.launches_of(launch.step);
    if (&launch != own.data() || !seen.insert(programs_of(own)).second) continue;
    if (std::optional<Fault> fault = examine(subject)) return fault;
  }
  return {};
}

void Plans::avoid(const PlanKey& key, const Fault& fault) {
  const std::string cause =
      fmt::format("'{}' fails on {}: {}", name_of(fault.step), resident_.device.profile().name, fault.what);
  if (fault.too_large != 0 && variants_.halve_groups(fault.step, key.role, fault.too_large))
    return options_.log(LogLevel::detail, fmt::format("{}: using groups of {} at most", fault.what,
                                                      variants_.of(fault.step, key.role).tuning.largest_group));
  if (!options_.falls_back) throw steps::Unbuildable(fault.step, cause);
  for (const ProgramSpec& spec : fault.packed) programs_.distrust_pack(spec);
  if (!fault.packed.empty())
    return options_.log(LogLevel::notice, cause + ": using them from source, not from the pack");
  if (!variants_.step_down(fault.step, key.role, fault.is_supplied)) throw steps::Unbuildable(fault.step, cause);
  options_.log(LogLevel::notice,
               fmt::format("{}: using the variant '{}'", cause, variants_.of(fault.step, key.role).name));
}

// Plans that a fault undoes are made again at once, since only this call's callers can move a step to the CPU.
Plan& Plans::get(const PlanKey& wanted, const Progress& progress) {
  if (const auto found = plans_.find(wanted); found != plans_.end()) return found->second;
  for (std::vector<PlanKey> owed = {wanted}; !owed.empty();) {
    const PlanKey key = owed.back();
    std::vector<Launch> launches = lower(key);
    programs_.build(programs_of(launches), progress);
    const std::optional<Fault> fault = find_fault(key, launches);
    if (!fault) {
      resident_.arena.settle();
      plans_.emplace(key, Plan(std::move(launches), programs_));
      owed.pop_back();
      continue;
    }
    avoid(key, *fault);
    std::erase_if(plans_, [&](const auto& made) {
      const bool undone = made.first.role == key.role && made.first.steps.has_value() == key.steps.has_value();
      if (undone) owed.insert(owed.begin(), made.first);
      return undone;
    });
  }
  return plans_.at(wanted);
}

bool Plans::get_aside(const PlanKey& wanted) {
  if (plans_.contains(wanted)) return true;
  if (given_up_.contains(wanted) || programs_.is_building()) return false;
  try {
    std::vector<Launch> launches = lower(wanted);
    resident_.arena.settle();
    const std::set<ProgramSpec> specs = programs_of(launches);
    const bool built = programs_.missing(specs).empty();
    if (!built && started_.insert(wanted).second) {
      programs_.start_building(specs);
      return false;
    }
    if (wanted.columns == 1) return true;
    if (!built) fail("its kernels were not built (--verbose says why)");
    const std::optional<Fault> fault = find_fault(wanted, launches);
    if (!fault) return plans_.emplace(wanted, Plan(std::move(launches), programs_)).second;
    if (fault->packed.empty()) fail("in '{}', {}", name_of(fault->step), fault->what);
    avoid(wanted, *fault);
    started_.erase(wanted);
  } catch (const Error& error) {
    if (wanted.columns == 1) return true;
    options_.log(LogLevel::notice, fmt::format("{} verifies no drafts in batches of {}: {}",
                                               resident_.device.profile().name, wanted.columns, error.what()));
    given_up_.insert(wanted);
  }
  return false;
}

void Plans::start_building(std::span<const PlanKey> keys) {
  std::set<ProgramSpec> specs;
  try {
    for (const PlanKey& key : keys) specs.merge(programs_of(lower(key)));
  } catch (const steps::Unbuildable&) {
    return;  // get() tells
  }
  programs_.start_building(specs);
}

}  // namespace clove::opencl
