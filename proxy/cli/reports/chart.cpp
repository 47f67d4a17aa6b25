#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "proxy/cli/reports/results.hpp"
#include "proxy/cli/reports/terminal.hpp"

// One strip for each policy, all on the same scales, so that their herds can be compared at a glance.
namespace retry_proxy::cli {
namespace {

using simulation::Score;

constexpr int chart_width = 960;
constexpr int margin = 20;
constexpr int plot_left = 210;
constexpr int plot_width = 690;
constexpr int plot_top = 84;
constexpr int strip_height = 60;
constexpr int strip_pitch = 76;
constexpr int column_width = 2;
constexpr std::size_t longest_name = 22;

constexpr const char* dark = "#1f2933";
constexpr const char* grey = "#616e7c";
constexpr const char* rule = "#e4e7eb";

// Cuts the text to this many characters and escapes it.
std::string xml_text(std::string_view text, std::size_t most_characters) {
  std::string kept = displayable(text);
  // Valid UTF-8, but not XML.
  for (const char* banned : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    for (std::size_t at = 0; (at = kept.find(banned)) != std::string::npos;) kept.replace(at, 3, "?");
  }
  const bool too_long = width_of(kept) > most_characters;
  while (too_long && width_of(kept) >= most_characters) kept.pop_back();

  std::string escaped;
  for (const char c : kept) {
    escaped += c == '<' || c == '>' || c == '&' ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return too_long ? escaped + "…" : escaped;
}

std::string label(int x, int y, const std::string& xml, int size, const char* colour, const char* more = "") {
  return fmt::format(R"(<text x="{}" y="{}" font-size="{}" fill="{}"{}>{}</text>)"
                     "\n",
                     x, y, size, colour, more, xml);
}

std::string line(int x1, int y1, int x2, int y2, const char* colour) {
  return fmt::format(R"(<path d="M{} {}L{} {}" stroke="{}"/>)"
                     "\n",
                     x1, y1, x2, y2, colour);
}

class Chart {
 public:
  explicit Chart(const Results& results) : results_(results) {
    Duration end = results.recovery.value_or(Duration{0});
    for (const ResultRow& row : results.rows) {
      end = std::max(end, Score::bucket * std::ssize(timeline(row)));
      tallest_ = std::max(tallest_, peak(row));
    }
    tick_ = std::chrono::seconds(end > std::chrono::seconds(15) ? 5 : 1);
    // The labels of a long run would overlap.
    constexpr int most_ticks = 14;
    if (end > most_ticks * tick_) tick_ = (end / most_ticks / (2 * tick_) + 1) * 2 * tick_;
    span_ = std::max(tick_, (end + tick_ - Duration{1}) / tick_ * tick_);
  }

  std::string draw() const {
    const int height = bottom() + 40;
    const std::string title = fmt::format("{}: {} over time", results_.scenario,
                                          is_shared() ? "attempts at the upstream" : "retries");
    std::string svg = fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" role="img" )"
        R"(font-family="Helvetica, Arial, sans-serif" shape-rendering="crispEdges">)"
        "\n<title>{2}</title>\n"
        R"(<rect width="{0}" height="{1}" fill="#fff"/>)"
        "\n",
        chart_width, height, title);
    svg += label(margin, 32, title, 18, dark, R"( font-weight="bold")");
    svg += label(margin, 54,
                 fmt::format("{} requests. Height is the count in 10 ms, on one square-root scale. {}",
                             with_commas(results_.episodes), remark()),
                 13, grey);
    svg += time_axis();
    int base = plot_top + strip_height;
    for (const ResultRow& row : results_.rows) {
      svg += scale(base) + caption(row, base) + columns(row, base);
      base += strip_pitch;
    }
    return svg + "</svg>\n";
  }

 private:
  bool is_shared() const { return results_.focus != Focus::herd; }
  const char* remark() const {
    if (results_.recovery) return "The upstream is down in the shaded part.";
    return is_shared() ? "" : "A tall spike is a herd.";
  }
  const Score::Timeline& timeline(const ResultRow& row) const {
    return is_shared() ? row.score->attempts() : row.score->retries();
  }
  std::uint64_t peak(const ResultRow& row) const {
    return timeline(row).empty() ? 0 : std::ranges::max(timeline(row));
  }
  int bottom() const {
    return plot_top + strip_height + strip_pitch * static_cast<int>(results_.rows.size() - 1);
  }
  int x_of(Duration time) const { return plot_left + static_cast<int>(time * plot_width / span_); }
  int height_of(std::uint64_t count) const {
    return static_cast<int>(
        std::ceil(strip_height * std::sqrt(static_cast<double>(count) / static_cast<double>(tallest_))));
  }

  std::string time_axis() const {
    std::string svg;
    if (results_.recovery) {
      svg = fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="#fdf0ed"/>)"
                        "\n",
                        plot_left, plot_top, x_of(*results_.recovery) - plot_left, bottom() - plot_top);
    }
    for (Duration time{0}; time <= span_; time += tick_) {
      svg += line(x_of(time), plot_top, x_of(time), bottom() + 5, rule);
      svg += label(x_of(time), bottom() + 20, format_duration(time), 12, grey, R"( text-anchor="middle")");
    }
    return svg;
  }

  // A rule at each power of ten that has room for its number.
  std::string scale(int base) const {
    constexpr int least_height = 6;
    const int right = plot_left + plot_width;
    std::string svg = line(plot_left, base, right, base, "#9aa5b1");
    for (std::uint64_t count = 1; count <= tallest_; count *= 10) {
      if (height_of(count) < least_height) continue;
      const int y = base - height_of(count);
      svg += line(plot_left, y, right, y, rule) + label(right + 6, y + 3, with_commas(count), 10, grey);
    }
    return svg;
  }

  std::string caption(const ResultRow& row, int base) const {
    const std::string load = is_shared()
                                 ? fmt::format("{:.2f} attempts a request", row.score->mean_attempts())
                                 : "peak of " + with_commas(peak(row)) + " in 10 ms";
    return label(margin, base - 36, xml_text(row.is_route ? "route " + row.name : row.name, longest_name), 14,
                 dark, R"( font-weight="bold")") +
           label(margin, base - 18, percent(row.score->success_rate()) + " succeed", 12, grey) +
           label(margin, base - 2, load, 12, grey);
  }

  // A column stands for several buckets and shows the fullest, since a mean would hide the spikes.
  std::string columns(const ResultRow& row, int base) const {
    std::vector<std::uint64_t> fullest(plot_width / column_width);
    Duration time{0};
    for (const std::uint64_t count : timeline(row)) {
      auto& column = fullest[(x_of(time) - plot_left) / column_width];
      column = std::max(column, count);
      time += Score::bucket;
    }
    std::string path;
    int x = plot_left + column_width / 2;
    for (const std::uint64_t count : fullest) {
      if (count > 0) path += fmt::format("M{} {}v-{}", x, base, height_of(count));
      x += column_width;
    }
    return fmt::format(R"(<path d="{}" stroke="{}" stroke-width="{}"/>)"
                       "\n",
                       path, row.is_route ? "#d9730d" : "#2563b0", column_width);
  }

  const Results& results_;
  std::uint64_t tallest_ = 1;
  Duration tick_{};
  Duration span_{};
};

}  // namespace

std::string results_as_svg(const Results& results) { return Chart(results).draw(); }

}  // namespace retry_proxy::cli
