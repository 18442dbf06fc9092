#include "places.h"

template <class T> KEPT T twice(T value) {
    level = level + 1;
    return value + value;
}

template <class T, unsigned N> struct Ring {
    T items[N];
    KEPT void push(const T &item) { items[level % N] = item; }
    template <class U> KEPT U first() const { return U(items[0] + level); }
};

template <class A, class B> KEPT int mix(A a, B b) {
    level = a;
    return level + b;
}

namespace hal {
enum class Mode { slow, fast };
template <Mode M, bool Inverted> KEPT void drive() { level = int(M) + Inverted + 20; }

namespace gpio {
struct Led {
    int pin;
    KEPT Led(int number) : pin(number) { level = pin; }
    KEPT Led(const Led &other) : pin(other.pin + 1) {
        level = pin;
    }
    KEPT ~Led() { level = -pin; }
    KEPT void set(int value) { level = value - pin; }
    KEPT void set(uint8_t value, const char *why) { level = value + *why; }
    KEPT void set(uint32_t value) { level = value * pin; }
    KEPT int get() { return level + pin; }
    KEPT int get() const { return level - pin; }
    KEPT void operator()(int value) { level = value + pin; }
    KEPT int operator[](int index) const { return index * level; }
    KEPT bool operator<(const Led &other) const { return pin + level < other.pin; }
    KEPT Led &operator<<(int value) { level = pin << value; return *this; }
    KEPT Led *operator->() { level = 5; return this; }
    KEPT Led &operator+=(int value) { pin += value + level; return *this; }
    KEPT explicit operator bool() const { return pin != level; }
    KEPT operator const char *() const { return level ? "on" : "off"; }
    KEPT operator Mode() const { return Mode(level & 1); }
    void toggle() { level = level ^ pin; }
    static KEPT void *operator new(unsigned, void *place) { level = 6; return place; }
};
}
KEPT void reset() { level = 7; }
}

KEPT void reset() { level = 8; }

namespace {
KEPT int hidden(int value) { return value + level; }
int scale(int value) { return value * level; }
int scale(short value) { return value - level; }
}

struct Shape {
    virtual int area() const = 0;
};
struct Square : Shape {
    int area() const override;
};
KEPT int Square::area() const {
    return level * level;
}

template <class F> KEPT void each(F visit) {
    visit(1);
    visit(2);
}

KEPT void classes() {
    using hal::gpio::Led;
    Led led(level), other(led);
    const Led &fixed = led;
    led.set(twice<int>(level));
    led.set(uint8_t(twice<short>(level)), "why");
    led.set(uint32_t(twice<unsigned long>(level)));
    led(led.get() + fixed.get() + led[2]);
    (led << 1)->toggle();
    led += led < other;
    if (led) level = *static_cast<const char *>(led) + int(hal::Mode(led));
    new (&other) Led(3);

    Ring<int, 4> ring = {};
    Ring<uint8_t, 2> bytes = {};
    ring.push(mix<int, char>(level, 'a'));
    bytes.push(mix<long, unsigned>(level, 2));
    level = ring.first<short>();
    hal::drive<hal::Mode::fast, true>();
    hal::reset();
    reset();
    level = hidden(level) + scale(int(level)) + scale(short(level));

    Square square;
    const Shape *volatile shape = &square;
    int sum = shape->area();
    auto add = [&sum](int value) KEPT {
        sum += value;
        level = sum;
    };
    add(3);
    each([](int value) { level = level + value; });
}
