//! Watches that end at once, expire, fall silent or meet a gateway's 404.

use kkp_testkit::{Fault, Rule, Trap, Verb, eventually};
use kube::runtime::watcher::Config;

use super::fixture::Shop;

fn answer_all(shop: &Shop, verb: Verb, status: u16) -> Trap {
    let reply = Fault::Reply { status, headers: Vec::new(), body: String::new() };
    shop.proxy.inject(Rule::new(reply).matching(move |request| request.verb == verb).times(usize::MAX))
}

async fn until_ready_is(shop: &Shop, expected: bool) {
    eventually("readiness to change", async || (shop.readiness.is_ready() == expected).then_some(()))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_watch_that_ends_at_once_is_reopened_slowly_and_ends_readiness() {
    let mut shop = Shop::new("ends").await;
    let trap = answer_all(&shop, Verb::Watch, 200);
    shop.start().await;
    until_ready_is(&shop, false).await;
    assert!(trap.hits() < 20, "{} watches", trap.hits());

    shop.put("late", "Rest").await;
    trap.release();
    shop.reaches("late", 1).await;
    until_ready_is(&shop, true).await;
}

#[tokio::test]
async fn a_lasting_410_brings_few_lists() {
    let mut shop = Shop::new("expires").await;
    answer_all(&shop, Verb::Watch, 410);
    shop.start().await;
    shop.put("listed", "Rest").await;
    shop.reaches("listed", 1).await;
    until_ready_is(&shop, false).await;
    let lists = shop.proxy.requests().count(Verb::List);
    assert!(lists < 12, "{lists} lists");
}

#[tokio::test]
async fn a_gateways_404_does_not_empty_the_cache() {
    let mut shop = Shop::new("gateway").await;
    shop.put("kept", "Rest").await;
    let first_watch = Rule::new(Fault::status(410)).matching(|request| request.verb == Verb::Watch);
    shop.proxy.inject(first_watch);
    let relists = Rule::new(Fault::status(404)).matching(|request| request.verb == Verb::List);
    let relists = shop.proxy.inject(relists.after(1).times(3));
    shop.start().await;
    eventually("three refused lists", async || (relists.hits() == 3).then_some(())).await.unwrap();
    shop.put("witness", "Rest").await;
    shop.reaches("witness", 1).await;
    assert_eq!(shop.count("forget kept"), 0);
    assert_eq!(shop.count("kept"), 1);
}

#[tokio::test]
async fn a_silent_watch_on_kubes_own_client_is_replaced() {
    let mut shop = Shop::new("silent").await;
    shop.run(shop.controller().with_config(Config::default().timeout(5))).await;
    shop.put("heard", "Rest").await;
    shop.reaches("heard", 1).await;
    shop.proxy.silence_connections();
    shop.put("unheard", "Rest").await;
    shop.reaches("unheard", 1).await;
}
