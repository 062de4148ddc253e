// A producer writes ticks straight into the log, and a consumer that spins reads them there.
//
//     c++ -std=c++17 -O2 -pthread ticks.cpp $(pkg-config --cflags --libs leaseq) -o ticks && ./ticks data

#include <leaseq.h>

#include <array>
#include <cstring>
#include <future>
#include <iostream>
#include <memory>
#include <stdexcept>

namespace {

constexpr std::uint64_t tick_count = 100'000;

struct Tick {
    std::uint64_t number;
    std::uint64_t price;
};

template <typename Handle> using Owned = std::unique_ptr<Handle, leaseq_status (*)(Handle *)>;

void check(leaseq_status status) {
    if (status != LEASEQ_OK) throw std::runtime_error(leaseq_error());
}

Owned<leaseq_engine> open_engine(const char *directory) {
    auto options = LEASEQ_INIT(leaseq_open_options);
    options.flags = LEASEQ_DURABILITY_PROCESS;
    options.preallocate_bytes = 32 << 20;
    leaseq_engine *engine;
    check(leaseq_open(directory, &options, &engine));
    return {engine, leaseq_close};
}

void produce(leaseq_queue *ticks) {
    const auto fill = [](void *number, void *payload, std::size_t) noexcept {
        const Tick tick{*static_cast<std::uint64_t *>(number), 101'500};
        std::memcpy(payload, &tick, sizeof tick);
        return 0;
    };
    for (std::uint64_t number = 0; number < tick_count; number++) {
        check(leaseq_enqueue_with(ticks, sizeof(Tick), fill, &number, nullptr));
    }
}

std::uint64_t consume(leaseq_queue *ticks) {
    leaseq_buffer *buffer;
    check(leaseq_buffer_new(&buffer));
    const Owned<leaseq_buffer> owned{buffer, leaseq_buffer_free};
    auto options = LEASEQ_INIT(leaseq_receive_options);
    options.wait_ms = 10'000;
    options.spin_us = 50;

    std::array<leaseq_lease, 64> leases;
    std::uint64_t in_order = 0;
    for (std::size_t count = 1; count > 0 && in_order < tick_count;) {
        check(leaseq_receive(ticks, &options, buffer, leases.data(), leases.size(), &count));
        for (std::size_t index = 0; index < count; index++) {
            Tick tick;
            std::memcpy(&tick, leases[index].payload.data, sizeof tick);
            in_order += tick.number == in_order;
        }
        check(leaseq_ack_batch(ticks, leases.data(), count, nullptr));
    }
    return in_order;
}

} // namespace

int main(int argc, char **argv) try {
    const auto engine = open_engine(argc > 1 ? argv[1] : "data");
    leaseq_queue *ticks;
    check(leaseq_declare(engine.get(), "ticks", nullptr, &ticks));
    auto consumer = std::async(std::launch::async, consume, ticks);
    produce(ticks);
    std::cout << consumer.get() << " ticks in order\n";
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
