// Products of a strip with columns. A stretch of the strip is unpacked into the L1 cache, and then meets the columns in
// tiles that fit the registers. Integer sums are exact, and floats add in one order whatever the tile.
#if defined(CLOVE_CPU_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CLOVE_CPU_PRODUCTS_INL_H
#undef CLOVE_CPU_PRODUCTS_INL_H
#else
#define CLOVE_CPU_PRODUCTS_INL_H
#endif

#include "cpu/unpack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace clove::cpu::HWY_NAMESPACE {

// sums[c] += the sum over i of panel[i] * factors[c][i]
template <size_t kColumns>
HWY_NOINLINE void multiply_floats(const Floats* panel, size_t depth, std::span<const float* const> factors,
                                  Floats* sums) {
  for (; factors.size() >= kColumns; factors = factors.subspan(kColumns), sums += kColumns) {
    for (size_t row = 0; row < kBlock; row += kTileRows * kLanes) {
      std::array<FloatVector, kTileRows * kColumns> tile;
      CLOVE_UNROLLED for (size_t i = 0; i < tile.size(); ++i) tile[i] =
          hn::Load(kFloats, &sums[i / kTileRows][row + i % kTileRows * kLanes]);
      for (size_t term = 0; term < depth; ++term) {
        CLOVE_UNROLLED for (size_t i = 0; i < tile.size(); ++i) {
          tile[i] = hn::MulAdd(hn::Load(kFloats, &panel[term][row + i % kTileRows * kLanes]),
                               hn::Set(kFloats, factors[i / kTileRows][term]), tile[i]);
        }
      }
      CLOVE_UNROLLED for (size_t i = 0; i < tile.size(); ++i)
          hn::Store(tile[i], kFloats, &sums[i / kTileRows][row + i % kTileRows * kLanes]);
    }
  }
  if constexpr (kColumns > 1) {
    if (!factors.empty()) multiply_floats<kColumns / 2>(panel, depth, factors, sums);
  }
}

template <Dot kDot, Product kProduct, size_t kColumns>
HWY_INLINE void multiply_cell(const UnpackedCell& cell, const std::array<const Codes*, kColumns>& blocks, size_t row,
                              Floats* sums) {
  CLOVE_UNROLLED for (size_t h = 0; h < kProduct.halves; ++h) {
    IntTile<kTileRows, kColumns> tile;
    dot_tile<kDot, kProduct.centre, 8 / kProduct.halves>(&cell.quads[row], blocks, 4 * h, tile);
    CLOVE_UNROLLED for (size_t c = 0; c < kColumns; ++c) {
      const Codes& block = *blocks[c];
      const FloatVector scale = hn::Set(kFloats, block.scale);
      const FloatVector scaled_sum = hn::Set(
          kFloats, kProduct.halves == 1 ? block.scaled_sum
                                        : block.scale * static_cast<float>(block.sums[h][0] + block.sums[h][1]));
      CLOVE_UNROLLED for (size_t r = 0; r < kTileRows; ++r) {
        const size_t at = row + r * kLanes;
        FloatVector sum = hn::Load(kFloats, &sums[c][at]);
        if constexpr (kProduct.has_offsets) sum = hn::MulAdd(hn::Load(kFloats, &cell.offsets[h][at]), scaled_sum, sum);
        hn::Store(
            hn::MulAdd(hn::ConvertTo(kFloats, tile[c][r]), hn::Mul(hn::Load(kFloats, &cell.scales[h][at]), scale), sum),
            kFloats, &sums[c][at]);
      }
    }
  }
}

// `codes` is where the first of `cells` meets column zero.
template <Dot kDot, Product kProduct, size_t kColumns>
HWY_NOINLINE void multiply_cells(std::span<const UnpackedCell> cells, const Codes* codes,
                                 std::span<const uint32_t> columns, Floats* sums) {
  for (; columns.size() >= kColumns; columns = columns.subspan(kColumns), sums += kColumns) {
    std::array<const Codes*, kColumns> blocks{};
    CLOVE_UNROLLED for (size_t c = 0; c < kColumns; ++c) blocks[c] = codes + size_t{columns[c]} * kChunkBlocks;
    for (const UnpackedCell& cell : cells) {
      asm("" : "+r"(sums));  // or GCC carries the sums from cell to cell, in registers that it has to spill
      for (size_t row = 0; row < kBlock; row += kTileRows * kLanes)
        multiply_cell<kDot, kProduct>(cell, blocks, row, sums);
      CLOVE_UNROLLED for (const Codes*& block : blocks)++ block;
    }
  }
  if constexpr (kColumns > 1) {
    if (!columns.empty()) multiply_cells<kDot, kProduct, kColumns / 2>(cells, codes, columns, sums);
  }
}

template <Dot kDot, gguf::Format kFormat>
HWY_NOINLINE void multiply_quantized(const steps::PackedLayout layout, const uint8_t* strip, const Inputs& inputs,
                                     std::span<const uint32_t> columns, Floats* sums) {
  // Few columns wait for memory, which short stretches keep busy while they are multiplied.
  const size_t stretch = columns.size() <= 8 ? 1 : kChunkBlocks;
  std::array<UnpackedCell, kChunkBlocks> cells;  // NOLINT(*-member-init): written before it is read
  for (size_t first = 0; first < layout.cells; first += stretch) {
    const size_t count = std::min<size_t>(stretch, layout.cells - first);
    for (size_t i = 0; i < count; ++i) unpack_cell<kFormat>(layout, strip, first + i, cells[i]);
    const Codes* codes = inputs.codes + (first / kChunkBlocks * inputs.columns * kChunkBlocks + first % kChunkBlocks);
    multiply_cells<kDot, product_of(kFormat), kTileColumns>({cells.data(), count}, codes, columns, sums);
  }
}

HWY_NOINLINE inline void multiply_unquantized(void (*unpack)(const uint8_t*, size_t, Floats*), const uint8_t* strip,
                                              const Inputs& inputs, std::span<const uint32_t> columns, Floats* sums) {
  constexpr size_t kAtOnce = 16;
  std::array<Floats, kBlock> panel;  // NOLINT(*-member-init): written before it is read
  std::array<const float*, kAtOnce> factors{};
  for (size_t block = 0; block < inputs.blocks; ++block) {
    unpack(strip, block, panel.data());
    for (size_t first = 0; first < columns.size(); first += kAtOnce) {
      const size_t count = std::min(kAtOnce, columns.size() - first);
      for (size_t i = 0; i < count; ++i)
        factors[i] = inputs.floats[size_t{columns[first + i]} * inputs.blocks + block].data();
      multiply_floats<kTileColumns>(panel.data(), kBlock, {factors.data(), count}, sums + first);
    }
  }
}

template <Dot kDot>
void multiply(const steps::PackedLayout& layout, const uint8_t* strip, const Inputs& inputs,
              std::span<const uint32_t> columns, Floats* sums) {
  std::fill_n(sums, columns.size(), Floats{});
  gguf::with_format(layout.format, [&]<gguf::Format kFormat>() {
    if constexpr (gguf::is_quantized(kFormat)) {
      multiply_quantized<kDot, kFormat>(layout, strip, inputs, columns, sums);
    } else {
      multiply_unquantized(unpack_floats<kFormat>, strip, inputs, columns, sums);
    }
  });
}

}  // namespace clove::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
