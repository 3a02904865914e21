#include <gtest/gtest.h>

#include "core/application.hpp"

namespace weft::core {
namespace {

class CompletionsAlone : public testing::Test {
 protected:
  void send(const CompletionRequest& request, int error = 0) {
    completions.report_transmit(Request::Kind::tagged, request, 7, 100, link::Failure::plain(error));
  }

  Application application;
  std::shared_ptr<Counter> counter = application.make_counter();
  Completions completions;
  const link::Failure reset = link::Failure::plain(FI_ECONNRESET);
};

TEST_F(CompletionsAlone, SuccessGetsAnEntryOnlyIfAskedForAndAnErrorAlways) {
  completions.bind(true, application.queue);
  completions.bind(CounterEvent::send, counter);
  send({.context = this, .entry = true});
  send({});
  send({}, FI_ECANCELED);
  const std::vector<Completion> entries = application.entries();
  ASSERT_EQ(entries.size(), 2U);
  EXPECT_EQ(entries[0].context, this);
  EXPECT_EQ(entries[0].flags, FI_TAGGED | FI_SEND);
  EXPECT_EQ(entries[1].failure.code, FI_ECANCELED);
  EXPECT_EQ(counter->successes(), 2U);
  EXPECT_EQ(counter->errors(), 1U);
}

TEST_F(CompletionsAlone, DeferredWorkCountsOnceOnACounterThatIsAlsoTheEndpoints) {
  completions.bind(CounterEvent::send, counter);
  send({.counter = counter.get()});
  EXPECT_EQ(counter->successes(), 1U);
}

TEST_F(CompletionsAlone, ALostSendGetsAnEntryAndNoSecondCount) {
  completions.bind(true, application.queue);
  completions.bind(CounterEvent::send, counter);
  completions.report_lost_send(reset);
  EXPECT_EQ(application.codes(), std::vector{FI_ECONNRESET});
  EXPECT_EQ(counter->successes() + counter->errors(), 0U);
}

TEST_F(CompletionsAlone, WithoutAQueueALostSendIsAnErrorOnTheReceiveCounter) {
  completions.bind(CounterEvent::receive, counter);
  completions.report_lost_send(reset);
  EXPECT_EQ(counter->errors(), 1U);
}

TEST_F(CompletionsAlone, ALossIsKeptForClosingUnlessAnErrorIsReadAfterIt) {
  completions.bind(true, application.queue);
  completions.note_loss({3, reset});
  completions.report_lost_send(reset);
  EXPECT_EQ(application.entries().size(), 1U);
  completions.note_loss({2, reset});
  completions.report_lost_send(reset);
  completions.close();
  EXPECT_EQ(completions.take_loss().sends, 2U);
}

TEST_F(CompletionsAlone, NothingIsReportedAfterClosing) {
  completions.bind(true, application.queue);
  completions.close();
  send({.counter = counter.get(), .entry = true});
  EXPECT_TRUE(application.entries().empty());
  EXPECT_EQ(counter->successes(), 0U);
}

TEST_F(CompletionsAlone, AnEndpointUsesTheQueueAndCounterOfItsSharedReceiveContext) {
  Completions shared;
  shared.bind(false, application.queue);
  shared.bind(CounterEvent::receive, counter);
  shared.share_with(completions);
  completions.report_receive({.entry = true}, {});
  EXPECT_EQ(application.codes(), std::vector{0});
  EXPECT_EQ(counter->successes(), 1U);
}

}  // namespace
}  // namespace weft::core
