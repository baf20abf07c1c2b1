use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use stellar_agent_protocol::{Charge, manifest::Example, schema};

use crate::{
    Capacity, Job, ServiceError,
    handler::{Handler, Typed},
};

/// A function for sale.
///
/// Mistakes, such as a price with eight decimals, are reported when the provider starts.
#[derive(Clone)]
#[must_use]
pub struct Service {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) price: String,
    pub(crate) account_price: Option<String>,
    pub(crate) handler: Arc<dyn Handler>,
    pub(crate) input_schema: Value,
    pub(crate) output_schema: Value,
    pub(crate) title: Option<String>,
    pub(crate) charge: Charge,
    pub(crate) expected_duration: Option<Duration>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) examples: Vec<Example>,
    pub(crate) tags: Vec<String>,
    pub(crate) max_input_bytes: Option<usize>,
    pub(crate) capacity: Capacity,
    pub(crate) pool: Option<String>,
    pub(crate) hold: Duration,
    pub(crate) repeatable: bool,
    pub(crate) delivered_by_bookkeeper: bool,
    pub(crate) context: Value,
}

impl Service {
    /// The longest that a create-job request may be held open (J9).
    pub const MAX_HOLD: Duration = Duration::from_secs(30);

    /// Sells `handler` for `price` USDC, such as `"0.01"`, charged up front. Its schemas are
    /// derived from its input and output types.
    pub fn new<I, O, F, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        price: impl Into<String>,
        handler: F,
    ) -> Self
    where
        F: Fn(I, Job) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<O, ServiceError>> + Send,
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema,
    {
        Self::from_handler(name, description, price, Arc::new(Typed(handler, PhantomData)))
            .input_schema(schema::input_schema_for::<I>())
            .output_schema(schema::output_schema_for::<O>())
    }

    /// As [`new`](Self::new), for work on JSON text. Input and output may be any object until
    /// schemas are given.
    pub fn from_handler(
        name: impl Into<String>,
        description: impl Into<String>,
        price: impl Into<String>,
        handler: Arc<dyn Handler>,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            price: price.into(),
            account_price: None,
            handler,
            input_schema: json!({ "type": "object" }),
            output_schema: json!({ "type": "object" }),
            title: None,
            charge: Charge::Upfront,
            expected_duration: None,
            timeout: None,
            examples: Vec::new(),
            tags: Vec::new(),
            max_input_bytes: None,
            capacity: Capacity::default(),
            pool: None,
            hold: Self::MAX_HOLD,
            repeatable: false,
            delivered_by_bookkeeper: false,
            context: Value::Null,
        }
    }

    /// Charges only once the work has succeeded, which must be before the payment lapses.
    pub fn on_success(self, expected_duration: Duration) -> Self {
        Self { charge: Charge::OnSuccess, ..self.expected_duration(expected_duration) }
    }

    /// What a job costs when it is paid [from an account](crate::Provider::create_job), which
    /// spares the chain's fee. Default: the x402 price.
    pub fn account_price(self, price: impl Into<String>) -> Self {
        Self { account_price: Some(price.into()), ..self }
    }

    /// How long a job usually runs. Queue estimates start from it, then follow measured runs.
    pub fn expected_duration(self, duration: Duration) -> Self {
        Self { expected_duration: Some(duration), ..self }
    }

    /// Fails a run that takes longer. Default: twice the expected duration but at least 10 s, or
    /// 10 minutes if none is expected.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Uses this JSON Schema 2020-12 instead of the derived one. With it, the handler's input may
    /// be a plain [`Value`].
    pub fn input_schema(self, input_schema: Value) -> Self {
        Self { input_schema, ..self }
    }

    /// Uses this JSON Schema 2020-12 instead of the derived one.
    pub fn output_schema(self, output_schema: Value) -> Self {
        Self { output_schema, ..self }
    }

    /// A name for people.
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Adds an example; up to five. Verifiers and catalogs use the first.
    pub fn example(mut self, input: Value, output: Value) -> Self {
        self.examples.push(Example { input, output });
        self
    }

    /// Up to ten lowercase search words.
    pub fn tags(self, tags: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { tags: tags.into_iter().map(Into::into).collect(), ..self }
    }

    /// The largest request body. Default 1 MiB; at most 10 MiB.
    pub fn max_input_bytes(self, bytes: usize) -> Self {
        Self { max_input_bytes: Some(bytes), ..self }
    }

    /// How many jobs run at once and how many wait.
    pub fn capacity(self, capacity: Capacity) -> Self {
        Self { capacity, ..self }
    }

    /// Shares slots and queue with every service in the store that names the same pool, such as
    /// those on one GPU. They must all give the same capacity.
    pub fn pool(self, name: impl Into<String>, capacity: Capacity) -> Self {
        Self { pool: Some(name.into()), capacity, ..self }
    }

    /// How long create-job waits for the result before it answers 202. Default and most: 30 s.
    /// It does not wait for a job that is expected to take longer.
    pub fn hold(self, hold: Duration) -> Self {
        Self { hold: hold.min(Self::MAX_HOLD), ..self }
    }

    /// Lets a job run again if a crash interrupted it. Otherwise that job fails, and a refund is
    /// owed if it was paid.
    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    /// For goods that the [`Bookkeeper`](crate::Bookkeeper) hands over when the job succeeds, such
    /// as a top-up. The buyer has them without the job's token, so a lost answer is owed no refund.
    pub fn delivered_by_bookkeeper(self) -> Self {
        Self { delivered_by_bookkeeper: true, ..self }
    }

    /// Private data that is stored with the terms of each sale. Handlers and the books see it as
    /// it was when the job was accepted.
    pub fn context(self, context: Value) -> Self {
        Self { context, ..self }
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("name", &self.name).finish_non_exhaustive()
    }
}
