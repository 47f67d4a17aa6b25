#include "proxy/status/spells.hpp"

namespace retry_proxy::status {
namespace {

constexpr std::size_t most_spells = 20;
// A spell is over once the traffic after it would, at its share, have held this many bad ones.
constexpr std::uint64_t missing_bad = 5;

}  // namespace

void Spells::note(Spell spell) {
  for (Spell& known : spells_) {
    if (known.is_over || known.kind != spell.kind) continue;
    spell.since = known.since;
    spell.was_ejected = known.was_ejected;
    known = std::move(spell);
    return;
  }
  // Kinds are few, so most of so many are over.
  if (spells_.size() == most_spells) spells_.erase(std::ranges::find(spells_, true, &Spell::is_over));
  spells_.push_back(std::move(spell));
}

void Spells::end(std::string_view kind) {
  for (Spell& spell : spells_) spell.is_over = spell.is_over || spell.kind == kind;
}

void Spells::note_ejection() {
  for (Spell& spell : spells_) spell.was_ejected = spell.was_ejected || !spell.is_over;
}

void Spells::forget_old(Duration uptime) {
  std::erase_if(spells_,
                [uptime](const Spell& spell) { return spell.is_over && uptime - spell.until >= time_kept; });
}

const Spell* Spells::present(std::string_view kind) const {
  for (const Spell& spell : spells_) {
    if (!spell.is_over && spell.kind == kind) return &spell;
  }
  return nullptr;
}

Spell ShareWatch::Run::as_spell(std::string_view kind, std::string evidence, const Look& look) const {
  return {kind, std::move(evidence), first * step_length, std::min(look.uptime, (last + 1) * step_length)};
}

std::optional<ShareWatch::Run> ShareWatch::see(const Look& look, Sample in_step, const Rule& rule) {
  in_step.bad -= std::min(in_step.bad, dismissed_.bad);
  in_step.all = std::max(in_step.bad, in_step.all - std::min(in_step.all, dismissed_.all));
  const auto has_share = [&rule](const Sample& sample) {
    return sample.bad > 0 && static_cast<double>(sample.bad) >= rule.share * static_cast<double>(sample.all);
  };
  Run run = run_;
  if (has_share(in_step)) {
    const Sample longer{run.during.bad + in_step.bad, run.during.all + run.good_since + in_step.all,
                        run.during.sum + in_step.sum};
    // Stray ones before a real spell must not water it down.
    const bool goes_on = run.is_spell || (run.during.bad > 0 && has_share(longer));
    run = {goes_on ? run.first : look.step, look.step, goes_on ? longer : in_step, 0, run.is_spell};
    run.is_spell =
        run.is_spell || (run.during.bad >= rule.least_bad && run.last - run.first + 1 >= rule.least_steps);
  } else {
    run.good_since += in_step.all;
  }
  if (look.ends_step) {
    const Step lull = look.step - run.last;
    const bool is_disproved = run.good_since * run.during.bad >= missing_bad * run.during.all;
    if ((lull >= least_lull && is_disproved) || lull >= (run.is_spell ? rule.longest_idle : steps_kept))
      run = {};
    run_ = run;
    dismissed_ = {};
  }
  return run.is_spell ? std::optional(run) : std::nullopt;
}

void ShareWatch::dismiss(const Sample& in_step) {
  run_ = {};
  dismissed_ = in_step;
}

}  // namespace retry_proxy::status
