// The two state machines of src/link, each alone.
#include "link/session/session_state.hpp"

#include <gtest/gtest.h>

#include <set>

#include "link/progress/progress_state.hpp"

namespace weft::link {
namespace {

using State = SessionState;
using Event = SessionEvent;

/// What a state means, which is all that the rules below go by.
struct Facts {
  enum class Past { none, peer_closed, failure, loss };

  Past past = Past::none;  ///< Without a link: how the last one ended.
  bool has_link = false;
  bool has_dial = false;
  bool is_leaving = false;

  bool operator==(const Facts&) const = default;
};
using Past = Facts::Past;

const std::array<std::pair<State, Facts>, session_state_count> meanings{{
    {State::idle, {}},
    {State::closed, {.past = Past::peer_closed}},
    {State::failed, {.past = Past::failure}},
    {State::severed, {.past = Past::loss}},
    {State::connecting, {.has_dial = true}},
    {State::closed_dialling, {.past = Past::peer_closed, .has_dial = true}},
    {State::reconnecting, {.past = Past::failure, .has_dial = true}},
    {State::severed_dialling, {.past = Past::loss, .has_dial = true}},
    {State::resuming, {.has_link = true, .has_dial = true}},
    {State::closing_resuming, {.has_link = true, .has_dial = true, .is_leaving = true}},
    {State::connected, {.has_link = true}},
    {State::closing, {.has_link = true, .is_leaving = true}},
}};

std::optional<Facts> facts_of(std::optional<State> state) {
  const auto* const found =
      std::find_if(meanings.begin(), meanings.end(), [&](const auto& one) { return one.first == state; });
  return found != meanings.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Facts> by_the_rules(Facts facts, Event event) {
  const bool is_at_rest = !facts.has_link && !facts.has_dial;
  const auto only_if = [](bool can_happen, Facts next) { return can_happen ? std::optional(next) : std::nullopt; };
  switch (event) {
    case Event::dial:
      return only_if(is_at_rest, {.past = facts.past, .has_dial = true});
    case Event::call_off:
      return only_if(!facts.has_link, {.past = facts.past});
    case Event::link_up:
      return only_if(facts.past != Past::loss, {.has_link = true, .is_leaving = facts.is_leaving});
    case Event::link_broke:
      return only_if(facts.has_link, {.has_link = true, .has_dial = true, .is_leaving = facts.is_leaving});
    case Event::hang_up:
      facts.is_leaving = facts.has_link;
      return facts;
    case Event::peer_closed:
      return only_if(!is_at_rest, {.past = facts.past == Past::loss ? Past::loss : Past::peer_closed});
    case Event::failure:
      // That a peer which has closed does not answer is no news.
      return Facts{.past = facts.past == Past::none ? Past::failure : facts.past};
    case Event::loss:
      return only_if(is_at_rest, {.past = Past::loss});
  }
  return std::nullopt;
}

TEST(SessionStates, EveryEventInEveryStateFollowsTheRules) {
  for (const auto& [state, facts] : meanings) {
    EXPECT_EQ(has_link(state), facts.has_link);
    EXPECT_EQ(has_dial(state), facts.has_dial);
    for (size_t number = 0; number < session_event_count; ++number) {
      const auto event = static_cast<Event>(number);
      EXPECT_EQ(facts_of(next_state(state, event)), by_the_rules(facts, event))
          << "state " << static_cast<int>(state) << ", event " << number;
    }
  }
}

std::set<State> reachable_from(State first) {
  std::set<State> found{first};
  for (size_t steps = 0; steps < session_state_count; ++steps) {
    for (const State state : std::set(found)) {
      for (size_t event = 0; event < session_event_count; ++event) {
        found.insert(next_state(state, static_cast<Event>(event)).value_or(state));
      }
    }
  }
  return found;
}

TEST(SessionStates, AllCanBeReachedAndNothingLeadsFromALossToALink) {
  EXPECT_EQ(reachable_from(State::idle).size(), session_state_count);
  EXPECT_EQ(reachable_from(State::severed), (std::set{State::severed, State::severed_dialling}));
}

constexpr std::array progress_states{ProgressState::unwatched, ProgressState::answered, ProgressState::asked,
                                     ProgressState::standing_in};
constexpr std::array ticks{ProgressEvent::busy_tick, ProgressEvent::idle_tick};

TEST(ProgressStates, TheServiceNeverStandsInForAnApplicationThatPollsBetweenTicks) {
  for (const ProgressState state : progress_states) {
    for (const ProgressEvent tick : ticks) {
      EXPECT_NE(next_state(next_state(state, ProgressEvent::poll), tick), ProgressState::standing_in);
    }
  }
}

TEST(ProgressStates, TheServiceStandsInAfterTwoTicksWithWorkOrAtOnceWhenAsked) {
  for (const ProgressState state : progress_states) {
    EXPECT_EQ(next_state(state, ProgressEvent::hand_over), ProgressState::standing_in);
    for (const ProgressEvent tick : ticks) {
      EXPECT_EQ(next_state(next_state(state, ProgressEvent::busy_tick), tick), ProgressState::standing_in);
    }
  }
}

TEST(ProgressStates, TheServiceSleepsOnlyOnceTheApplicationHasAnsweredAndNothingNeedsTicks) {
  for (const ProgressState state : progress_states) {
    EXPECT_EQ(next_state(state, ProgressEvent::idle_tick) == ProgressState::unwatched,
              state == ProgressState::answered);
    EXPECT_NE(next_state(state, ProgressEvent::busy_tick), ProgressState::unwatched);
  }
}

}  // namespace
}  // namespace weft::link
