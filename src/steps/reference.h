// What each step means, one column at a time, in double precision and with no regard for speed.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::steps::reference {

using Vector = std::vector<double>;

// The prepared keys and then the values of each position of one sequence.
using Cache = std::map<uint32_t, Vector>;

Vector embed(const Embedding& step, Token token);

// Without the addition to the output.
Vector project(const Projection& step, const Vector& input);

// Adds the column to `cache`, and attends to the positions there up to its own.
Vector attend(const Attention& step, Vector input, uint32_t position, Cache& cache);

// The chance of each token. `history` is the sequence so far.
Vector chances(const Sampling& sampling, Vector logits, std::span<const Token> history);

}  // namespace clove::steps::reference
