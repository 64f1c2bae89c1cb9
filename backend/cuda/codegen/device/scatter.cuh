// Scatters without atomics, so that updates meet their element in their own order.

// A thread for each element of the result, which folds its updates. If the indices are sorted, it
// finds those by bisection, and `order` leads back to them.
template <i64 kRows, i64 kPlaces, i64 kUpdates, i64 kWidth, class Index, class T, class Combine>
void scatter_rows(const Index* indices, const T* updates, const T* base, const i32* order, T* out,
                  Combine combine) {
  const i64 at = (i64)blockIdx.x * blockDim.x + threadIdx.x;
  if (at >= kRows * kPlaces * kWidth) return;
  const i64 row = at / (kPlaces * kWidth), place = at / kWidth % kPlaces;
  indices += row * kUpdates;
  updates += row * kUpdates * kWidth + at % kWidth;
  T value = base[at];
  if (order) {
    order += row * kUpdates;
    i32 low = 0;
    for (i32 high = kUpdates; low < high;) {
      const i32 middle = low + (high - low) / 2;
      indices[middle] < place ? low = middle + 1 : high = middle;
    }
    for (; low < kUpdates && indices[low] == place; ++low)
      value = combine(value, updates[order[low] * kWidth]);
  } else {
    for (int u = 0; u < kUpdates; ++u) {
      if (indices[u] == place) value = combine(value, updates[u * kWidth]);
    }
  }
  out[at] = value;
}

// For distinct indices and no base: a thread for each element of the updates.
template <i64 kRows, i64 kPlaces, i64 kUpdates, i64 kWidth, class Index, class T>
void place_rows(const Index* indices, const T* updates, T* out) {
  const i64 at = (i64)blockIdx.x * blockDim.x + threadIdx.x;
  if (at >= kRows * kUpdates * kWidth) return;
  const i64 place = indices[at / kWidth];
  if (within(place, kPlaces))
    out[(at / (kUpdates * kWidth) * kPlaces + place) * kWidth + at % kWidth] = updates[at];
}
