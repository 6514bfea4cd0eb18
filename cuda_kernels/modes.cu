// The modified run-length counter, for slide.cuh. gputex/features/mrl.py says what its words mean.
// The warp slides one run-length matrix and its signal together. Each lane takes a copy of the signal at
// its own pixel, so that 32 signals are then filtered side by side, with nothing to exchange.

typedef FILTER_TYPE Sample;  // int for Haar's wavelet, or else double

__device__ __forceinline__ double plus_product(double sum, double a, double b) { return fma(a, b, sum); }
__device__ __forceinline__ int plus_product(int sum, int a, int b) { return sum + a * b; }
__device__ __forceinline__ i64 plus_product(i64 sum, int a, int b) { return sum + i64(a) * b; }

struct Band {
    Word squared_moment = 0;
    Sample moment = 0, peak = 0;
    int peak_at = 0;
    Sample lags[LAGS] = {}, recent[LAGS] = {};

    __device__ __forceinline__ void add(int index, Sample u, Sample value) {
        const Sample weighted = u * value;
        moment += weighted;
        squared_moment = plus_product(squared_moment, weighted, weighted);
        if (index == 0 || value > peak + Sample(TIE)) peak = value, peak_at = index + 1;
#pragma unroll
        for (int lag = LAGS - 1; lag >= 0; --lag) {
            recent[lag] = lag ? recent[lag - 1] : value;
            lags[lag] = plus_product(lags[lag], value, recent[lag]);
        }
    }

    __device__ __forceinline__ void write(Word* words) const {
        words[0] = moment, words[1] = squared_moment, words[2] = peak, words[3] = peak_at;
#pragma unroll
        for (int lag = 0; lag < LAGS; ++lag) words[4 + lag] = lags[lag];
    }
};

struct Counter {
    typedef u32 Texel;

    const Sample* filters;
    CELL_HISTOGRAM cells;
    SIGNAL_HISTOGRAM signals;

    __device__ Counter(u8* state, const u8* tables)
        : filters(reinterpret_cast<const Sample*>(tables + FILTER_TABLE)), cells(state), signals(state) {}

    __device__ __forceinline__ void move(const Window<Texel>& window, bool leaving, bool entering) {
        // A count may pass below zero on the way; its word is right again once every lane is done.
        window.visit_change(leaving, entering, [&](const Pixel<Texel>& pixel) {
            const Run run(pixel);
            const int cell = (run.level - 1) * LONGEST_SIDE + run.length - 1;
            cells.change(cell, run.change, 0);
            cells.change(cell - 1, run.length > 1 ? -run.change : 0, 0);
        });
        __syncwarp();
        window.visit_change(leaving, entering, [&](const Pixel<Texel>& pixel) {
            const int level = pixel.sign ? *pixel.address & 0xffff : 0;
            int best = 0;  // the greatest count wins, then the shortest length
#pragma unroll UNROLLED
            for (int length = 1; level && length <= LONGEST_SIDE; ++length)
                best = max(best, (cells[(level - 1) * LONGEST_SIDE + length - 1] << 8) + 255 - length);
            if (level) signals[level - 1] = (best >> 8) * (255 - (best & 255));
            __syncwarp();
        });
    }

    __device__ __forceinline__ void keep(const Window<Texel>&, int keeper) {
        u32* words = reinterpret_cast<u32*>(signals.bins);
        for (int word = threadIdx.x; word < (LEVELS + 1) / 2; word += LANES)
            words[(keeper + 1) * (SIGNAL_PITCH / 2) + word] = words[word];
        __syncwarp();
    }

    __device__ __forceinline__ void finish(Word* words) const {
        const u32* pairs = reinterpret_cast<const u32*>(signals.bins) + (threadIdx.x + 1) * (SIGNAL_PITCH / 2);
        Band approx, detail;
        Sample samples[TAPS] = {};  // the newest first
        Sample u = 0;
#pragma unroll 6
        for (int index = 0; index < (LEVELS + TAPS - 1) / 2; ++index) {
            const u32 pair = index < (LEVELS + 1) / 2 ? pairs[index] : 0;
#pragma unroll
            for (int tap = TAPS - 1; tap >= 2; --tap) samples[tap] = samples[tap - 2];
            samples[0] = pair >> 16, samples[1] = pair & 0xffff;
            Sample low = 0, high = 0;
#pragma unroll
            for (int tap = 0; tap < TAPS; ++tap) {
                low = plus_product(low, filters[tap], samples[tap]);
                high = plus_product(high, filters[TAPS + tap], samples[tap]);
            }
            u += 1;
            approx.add(index, u, low);
            detail.add(index, u, high);
        }
        approx.write(words + APPROX_WORD);
        detail.write(words + DETAIL_WORD);
    }
};
