//! The paying bridge, through rmcp's client in both protocol eras.

/// Makes a test of each era from each `async fn(Era)`.
macro_rules! in_both_eras {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn legacy() {
                super::$test(super::Era::Legacy).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn modern() {
                super::$test(super::Era::Modern).await;
            }
        }
    )+};
}

mod approval;
mod delivery;
mod host;
mod jobs;
mod listing;
mod results;
mod world;
