// Times single copies between host and GPU, and prints them as rows for `hopsim calibrate`:
//
//     nvcc -O2 measure.cu -o measure && ./measure > measurements.csv
//
// A figure is the median wall time of a copy and the wait for it. The repetitions of a size are
// spread over several passes, so that a slow spell of the machine does not fall on one size.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

constexpr size_t SMALLEST = 256, LARGEST_FIT = size_t{64} << 20, LARGEST = size_t{1} << 30;
constexpr int PASSES = 5, WARM_UP = 2;

struct Row {
    bool to_gpu, pinned, fit;
    size_t bytes;
    std::vector<double> micros;
};

static void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
        std::exit(1);
    }
}

static double time_copy(const Row &row, void *host, void *gpu) {
    const auto start = std::chrono::steady_clock::now();
    check(row.to_gpu ? cudaMemcpyAsync(gpu, host, row.bytes, cudaMemcpyHostToDevice)
                     : cudaMemcpyAsync(host, gpu, row.bytes, cudaMemcpyDeviceToHost));
    check(cudaStreamSynchronize(nullptr));
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

int main() {
    void *gpu, *pinned;
    check(cudaMalloc(&gpu, LARGEST));
    check(cudaMallocHost(&pinned, LARGEST));
    std::memset(pinned, 1, LARGEST);
    std::vector<char> pageable(LARGEST, 1);

    // Powers of four up to 64 MiB are `fit`. The sizes between and above them are `predict`.
    std::vector<Row> rows;
    for (bool to_gpu : {false, true})
        for (bool is_pinned : {false, true})
            for (size_t power = SMALLEST; power <= LARGEST; power *= 4)
                for (size_t bytes : {power, 2 * power, 3 * power})
                    if (bytes <= LARGEST)
                        rows.push_back({to_gpu, is_pinned, bytes == power && bytes <= LARGEST_FIT, bytes, {}});

    for (int pass = 0; pass < PASSES; pass++)
        for (Row &row : rows) {
            const int repetitions = int(std::clamp<size_t>((size_t{256} << 20) / row.bytes, 3, 200));
            for (int repetition = -WARM_UP; repetition < repetitions; repetition++) {
                const double micros = time_copy(row, row.pinned ? pinned : pageable.data(), gpu);
                if (repetition >= 0) row.micros.push_back(micros);
            }
        }

    std::puts("benchmark,algorithm,nodes,ranks_per_node,buffer,timing,bytes,value,unit,role");
    for (Row &row : rows) {
        std::sort(row.micros.begin(), row.micros.end());
        std::printf("memcpy-%s,,1,1,%s,back-to-back,%zu,%.3f,us,%s\n", row.to_gpu ? "h2d" : "d2h",
                    row.pinned ? "pinned" : "pageable", row.bytes, row.micros[row.micros.size() / 2],
                    row.fit ? "fit" : "predict");
    }
}
