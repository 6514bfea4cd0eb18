// The kernel that slides a Counter's windows over a tile, applies the traced `formulas`, and averages over
// the groups of offsets. Sums never leave registers. gputex/backends/cuda/sliding.py joins common.cuh,
// window.cuh, one counter and this file.
//
// A Counter has:
//   Texel                            what it reads for each pixel
//   Counter(state, tables)           `state` is zeroed
//   move(window, leaving, entering)  takes a layer out, puts one in, or both
//   keep(window, keeper)             ends a window's counting; in a team, lane `keeper` holds on to the result
//   finish(words)                    gives the words of the window that this thread holds
//   from_helper(word)                with PARTS of 2, whether that word of `kept` is the helper's

typedef Counter::Texel Texel;

struct Scratch {
    uint4 bytes;
};

__device__ const int PLANES[AVERAGED ? 1 : GROUPS][FEATURES] = PLANE_LIST;

constexpr int STATE_VECTORS = (STATE_BYTES * OWNERS + 15) / 16;

__device__ __forceinline__ void clear(uint4* state) {
    for (int index = threadIdx.x; index < STATE_VECTORS; index += THREADS) state[index] = make_uint4(0, 0, 0, 0);
}

// Moves on to the window around `centre`. Over a gap, the old layers go out and the new ones come in.
__device__ __forceinline__ void move_to(int centre, Window<Texel>& window, Counter& counter) {
    const int first = centre - WINDOW_ALONG / 2;
#pragma unroll 1
    while (window.end < first + WINDOW_ALONG) {
        if (window.first == window.end) window.first = window.end = first;
        const bool leaving = window.first < first, entering = window.end >= first;
        counter.move(window, leaving, entering);
        window.first += leaving;
        window.end += entering;
    }
}

// A window's features. Each lies in one of the two arrays, and the compiler drops its place in the other.
struct Features {
    float singles[FEATURES] = {};
    i64 wholes[FEATURES] = {};  // in fixed point

    // Replaces each feature by change(its own value, that in `other`).
    template <typename Change>
    __device__ __forceinline__ void update(const Features& other, Change change) {
#pragma unroll
        for (int feature = 0; feature < FEATURES; ++feature) {
            if (WIDE >> feature & 1) wholes[feature] = change(wholes[feature], other.wholes[feature]);
            else singles[feature] = change(singles[feature], other.singles[feature]);
        }
    }
};

// Stores the means of `counted` groups, from their totals.
__device__ __forceinline__ void store(float* pixel, i64 plane_stride, int row, const Features& totals, int counted) {
    const float count = counted, share = !counted ? not_a_number() : AVERAGED ? 1 / count : 1;
#pragma unroll
    for (int feature = 0; feature < FEATURES; ++feature) {
        const float total = WIDE >> feature & 1 ? float(totals.wholes[feature]) / (1 << FIXED_BITS) : totals.singles[feature];
        float mean = total * share;
        // Corrected by its remainder, so that the mean of equal whole numbers is whole.
        if (AVERAGED && GROUPS > 2) mean = fma(fma(-mean, count, total), share, mean);
        const int plane = PLANES[row][feature];
        if (plane >= 0) pixel[plane * plane_stride] = mean;
    }
}

// Gives zeros, and false, for a window in which nothing was counted.
__device__ __forceinline__ bool evaluate(Counter& counter, bool wanted, Features& features) {
    Word words[WORDS];
    if (wanted) {
        counter.finish(words);
        wanted = formulas(words, features.singles, features.wholes);
    }
    features.update(features, [&](auto value, auto) { return wanted ? value : 0; });
    return wanted;
}

#if TEAM

// A warp slides one window along a row, one group after another. Each lane finishes every 32nd pixel.
__device__ __forceinline__ void slide_track(const Texel* texels, const bool* wanted, float* out, i64 plane_stride,
                                            Layout layout, int length, uint4* state, const u8* tables) {
    const int lane = threadIdx.x;
    Features totals[AVERAGED ? ROUNDS : 1];
    int counted[ROUNDS] = {};
#pragma unroll 1
    for (int group = 0; group < GROUPS; ++group) {
        __syncwarp();
        clear(state);
        __syncwarp();
        Counter counter(reinterpret_cast<u8*>(state), tables);
        Window<Texel> window(texels, layout, group);
#pragma unroll 1
        for (int round = 0; round * LANES < length; ++round) {
            const int x = round * LANES + lane;
            const bool mine = x < length && wanted[x];
            for (u32 keepers = __ballot_sync(ALL_LANES, mine); keepers; keepers &= keepers - 1) {
                const int keeper = __ffs(keepers) - 1;
                move_to(round * LANES + keeper, window, counter);
                counter.keep(window, keeper);
            }
            __syncwarp();
            Features features;
            const bool counts = evaluate(counter, mine, features);
            if (AVERAGED) {
                totals[round].update(features, [](auto total, auto value) { return total + value; });
                counted[round] += counts;
                if (group == GROUPS - 1 && x < length) store(out + x, plane_stride, 0, totals[round], counted[round]);
            } else if (x < length) {
                store(out + x, plane_stride, group, features, counts);
            }
            __syncwarp();
        }
    }
}

#else

// The sum over the neighbouring lanes that hold one pixel's groups.
template <typename T>
__device__ __forceinline__ T group_sum(T value) {
    if ((GROUPS & (GROUPS - 1)) == 0) {
#pragma unroll
        for (int distance = 1; distance < GROUPS; distance *= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
        return value;
    }
    const int group = threadIdx.x % LANES % GROUPS;
#pragma unroll
    for (int distance = 1; distance < GROUPS; distance *= 2) {
        const T other = __shfl_down_sync(ALL_LANES, value, distance);
        if (group + distance < GROUPS) value += other;
    }
    return value;  // whole only in the lane of group 0
}

#if PARTS == 2
// Gives each owner its helper's words.
__device__ __forceinline__ void hand_over(Word* words, Word* room) {
    room += threadIdx.x % OWNERS;
#pragma unroll
    for (int word = 0; word < WORDS; ++word)
        if (is_helper() && Counter::from_helper(word)) room[word * OWNERS] = words[word];
    __syncthreads();  // written
#pragma unroll
    for (int word = 0; word < WORDS; ++word)
        if (!is_helper() && Counter::from_helper(word)) words[word] = room[word * OWNERS];
    __syncthreads();  // read
}
#endif

// A thread slides one group's window down a column. It writes only the rows from `first_own` on.
__device__ __forceinline__ void slide_track(const Texel* texels, const bool* wanted, int wanted_stride, float* out,
                                            Strides strides, Layout layout, int length, int first_own, uint4* state,
                                            const u8* tables) {
    const int group = threadIdx.x % LANES % GROUPS;
    Counter counter(reinterpret_cast<u8*>(state), tables);
    Window<Texel> window(texels, layout, group);
    bool next_wanted = wanted[0];
#pragma unroll 1
    for (int y = 0; y < length; ++y) {
        const bool mine = next_wanted && y >= first_own;
        if (y + 1 < length) next_wanted = wanted[(y + 1) * wanted_stride];
        if (__any_sync(ALL_LANES, mine)) {
            move_to(y, window, counter);
            if (mine) counter.keep(window, 0);
        }
#if PARTS == 2
        hand_over(counter.kept, reinterpret_cast<Word*>(state + STATE_VECTORS + TABLES_ARE_SHARED * TABLE_BYTES / 16));
        if (is_helper()) continue;
#endif
        Features features;
        int counted = evaluate(counter, mine, features);
        if (AVERAGED) {
            features.update(features, [](auto value, auto) { return group_sum(value); });
            counted = group_sum(counted);
        }
        if (y >= first_own && (!AVERAGED || group == 0))
            store(out + y * strides.y, strides.plane, AVERAGED ? 0 : group, features, counted);
    }
}

#endif

// Tracks are `length` pixels long. `scratch` holds a team's counts where shared memory cannot.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
slide(const Texel* __restrict__ texels, Layout layout, const bool* __restrict__ wanted, float* __restrict__ out,
      Strides strides, Extent extent, int length, const u8* __restrict__ tables, Scratch* scratch) {
    uint4* state = STATE_IS_SHARED ? shared_memory : &scratch[i64(blockIdx.x) * STATE_VECTORS].bytes;
    if (TABLES_ARE_SHARED) {
        uint4* copy = shared_memory + STATE_VECTORS;
        for (int index = threadIdx.x; index < TABLE_BYTES / 16; index += THREADS)
            copy[index] = reinterpret_cast<const uint4*>(tables)[index];
        tables = reinterpret_cast<const u8*>(copy);
    }
    const int depth = extent.depth, height = extent.height, width = extent.width;
    const int pieces = ((TEAM ? width : height) + length - 1) / length;
    const int tracks = int(extent.frames) * depth * pieces * (TEAM ? height : width);
    const Strides padded = {0, layout.frame_stride, layout.z_stride, layout.y_stride};
    const Strides dense = {0, i64(depth) * height * width, i64(height) * width, width};
    texels += layout.origin;

#if TEAM
    for (int track = blockIdx.x; track < tracks; track += gridDim.x) {
        const int x = track % pieces * length, row = track / pieces;
        const int y = row % height, z = row / height % depth, frame = row / height / depth;
        slide_track(texels + padded.at(frame, z, y, x), wanted + dense.at(frame, z, y, x), out + strides.at(frame, z, y, x),
                    strides.plane, layout, min(length, width - x), state, tables);
    }
#else
    clear(state);
    __syncthreads();
    constexpr int COLUMNS = LANES / GROUPS;
    const int column = threadIdx.x % LANES / GROUPS;
    const int asked = (blockIdx.x * WARPS + own_warp()) * COLUMNS + column;
    // Spare lanes shadow the last track, and the last piece starts early, so that a warp runs in step.
    const int track = min(asked, tracks - 1);
    const int x = track % width, piece = track / width % pieces, slice = track / width / pieces;
    const int y = min(piece * length, height - length), z = slice % depth, frame = slice / depth;
    const int first_own = asked < tracks && column < COLUMNS ? piece * length - y : length;
    slide_track(texels + padded.at(frame, z, y, x), wanted + dense.at(frame, z, y, x), width,
                out + strides.at(frame, z, y, x), strides, layout, length, first_own, state, tables);
#endif
}
