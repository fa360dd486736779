// Runs the real programs of one step on seeded inputs, in a twin of the model's memory, so that no batch is disturbed.
#pragma once

#include <random>

#include "opencl/comparison.h"
#include "opencl/lowering.h"

namespace clove::opencl {

// One step of a plan whose programs have been built.
struct Subject {
  const Resident& resident;
  const Variants& variants;
  Programs& programs;
  steps::Role role;
  uint32_t columns;
  uint32_t context;
  std::span<const Launch> plan;
  size_t step;

  [[nodiscard]] std::span<const Launch> launches_of(size_t index) const;
  [[nodiscard]] bool is_supplied() const;  // by a library, in part
};

// The driver has refused a trial's launch, or has failed while it ran.
class LaunchFailure : public Error {
 public:
  using Error::Error;
};

class Trial {
 public:
  using Vector = steps::reference::Vector;

  // `model` is the subject's, perhaps with other small vectors, and must outlive it. `partner` is an earlier step that
  // this one needs to have run.
  Trial(const Subject& subject, const steps::Model& model, std::optional<size_t> partner = {});

  [[nodiscard]] Resident& twin() { return twin_; }

  // Of a batch. It spans more than one work-group of any kernel.
  [[nodiscard]] uint32_t columns() const { return columns_; }

  // The columns that memory must hold, since groups run past a batch's end.
  [[nodiscard]] uint32_t room() const;

  // The launches that the subject's plan has for this step, or for sampling.
  Plan plan_of(size_t step);

  // Of launches that were lowered on twin(). It builds those that the subject lacks.
  Plan plan_from(std::vector<Launch> launches);

  // Column c is `distinct[c % distinct.size()]`.
  void write_plain(steps::Value value, std::span<const Vector> distinct, uint32_t columns);

  // Makes NaNs of all that the last plan_of() is to write. Inputs come after this, since some are outputs too.
  void spoil_output();
  void run(Plan& plan, std::span<const steps::Column> batch, bool draws = false);
  Readout read_output();

 private:
  [[nodiscard]] std::vector<bool> steps_needed(std::optional<size_t> partner) const;
  [[nodiscard]] size_t end() const { return subject_.plan.back().step + 1; }

  const Subject& subject_;
  uint32_t columns_;
  Resident twin_;
  Lowering lowering_;
};

// Normal values, which are the same on each run.
class Noise {
 public:
  Trial::Vector vector(size_t length, double deviation = 1, double mean = 0);
  std::vector<float> floats(size_t length, double deviation, double mean = 0);
  std::vector<Trial::Vector> vectors(size_t count, size_t length, double deviation = 1);
  uint32_t below(uint32_t end) { return static_cast<uint32_t>(random_() % end); }

 private:
  std::mt19937 random_;
};

// A batch repeats so many inputs, a number that divides no tile, so that few references serve all its columns.
inline constexpr uint32_t kDistinctInputs = 5;

std::vector<steps::Column> columns_from(uint32_t position, uint32_t count);

Verdict try_step(const Subject& subject, const steps::Embedding& step);
Verdict try_step(const Subject& subject, const steps::Projection& step);
Verdict try_step(const Subject& subject, const steps::Residual& step);
Verdict try_step(const Subject& subject, const steps::Attention& step);
Verdict try_sampling(const Subject& subject);

}  // namespace clove::opencl
