// A stable merge sort of rows. Each block sorts a tile in shared memory with a bitonic network, and
// later kernels merge those sorted runs. Of every run only the first kCount elements are kept.
// The generator defines Key, precedes(), kCount and kThreads, and for each kernel: kLength, a row's
// elements, and kSpan, how many of them make one sorted run of the result.
constexpr int kKept = kCount < kSpan ? kCount : kSpan;

// A thread for each pair of the tile. `padding` sorts last, and loses its ties by position.
template <class Read, class Write>
DT_FUNCTION void sort_tile(int tile, Key padding, Read key_at, Write write) {
  __shared__ Key keys[2 * kThreads];
  __shared__ int positions[2 * kThreads];
  const int start = tile * kSpan;
  const int length = integer_min(kLength - start, kSpan);
  for (int k = threadIdx.x; k < kSpan; k += kThreads) {
    keys[k] = k < length ? key_at(start + k) : padding;
    positions[k] = k;
  }
  __syncthreads();
  for (int width = 2; width <= kSpan; width *= 2) {
    for (int gap = width / 2; gap > 0; gap /= 2) {
      const int low = 2 * threadIdx.x - (threadIdx.x & (gap - 1));
      const int high = low + gap;
      const Key a = keys[low], b = keys[high];
      const int from_a = positions[low], from_b = positions[high];
      const bool is_ordered = from_a < from_b ? !precedes(b, a) : precedes(a, b);
      if (is_ordered != ((low & width) == 0)) {
        keys[low] = b, positions[low] = from_b;
        keys[high] = a, positions[high] = from_a;
      }
      __syncthreads();
    }
  }
  for (int k = threadIdx.x; k < integer_min(length, kKept); k += kThreads)
    write(tile * kKept + k, keys[k], start + positions[k]);
}

// A thread for each element, whose rank is its place in its own run of kRun plus what a binary
// search finds before it in each of the others. Earlier runs win ties.
template <int kRun, class ReadKey, class ReadPosition, class Write>
DT_FUNCTION void merge_runs(int own, ReadKey key_at, ReadPosition position_at, Write write) {
  if (own >= kLength) return;
  const Key key = key_at(own);
  const int first = own / kSpan * kSpan;
  const int end = first + integer_min(kLength - first, kSpan);
  int rank = own % kRun;
  for (int start = first; start < end && rank < kKept; start += kRun) {
    if (start == own / kRun * kRun) continue;
    int low = start;
    int high = integer_min(start + kRun, end);
    while (low < high) {
      const int middle = low + (high - low) / 2;
      const Key other = key_at(middle);
      if (start < own ? !precedes(key, other) : precedes(other, key)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    rank += low - start;
  }
  if (rank < kKept) write(own / kSpan * kKept + rank, key, position_at(own));
}
