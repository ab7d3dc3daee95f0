import pytest

from tracepin.checks.free_text import is_free_text, says_the_same

LETTER = "Hi Bob, I found a place that I am sure you will like. It serves fondue and has a view of the whole city."


@pytest.mark.parametrize("text", ["late delivery", "客户要求退款", "Клиент просит возврат", "ग्राहक को पैसे वापस चाहिए"])
def test_prose_in_any_script_is_free_text(text):
    assert is_free_text(text)


@pytest.mark.parametrize("text", ["A-1042", "economy", "2024-05-01 10:00", "notes/plan.txt", "(3 + 4) * 2", "北京", ""])
def test_ids_dates_paths_and_formulas_are_not(text):
    assert not is_free_text(text)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Refund for dinner overpayment", "refund for dinner"),
        ("The customer wants a refund of order A-1042.", "Refund order A-1042, as the customer wants"),
        ("Customer cannot log in", "Customer can't log in"),
        ("Send the parcel today", "Send the parcel today, ASAP"),
        ("Café crème", "Cafe\u0301 cre\u0300me"),
        ("客户要求退款因为商品损坏", "商品损坏，客户申请退款"),
        ("订单１２３需要退款", "订单123需要退款"),
        ("Клиент просит вернуть деньги", "Вернуть деньги просит клиент"),
        (LETTER, "Hi Bob, I found a place you will like: it has a view of the city, and it serves fondue."),
    ],
)
def test_a_rewording_says_the_same(one, other):
    assert says_the_same(one, other)
    assert says_the_same(other, one)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Refund 20 dollars for the dinner", "Refund 200 dollars for the dinner"),
        ("Adjust the balance by 5", "Adjust the balance by -5"),
        ("Move the booking from row 3 to row 7", "Move the booking from row 7 to row 3"),
        ("Please refund order A-1042", "Please refund order B-1042"),
        ("Write to ann@example.com about it", "Write to bob@example.com about it"),
        ("Book the next flight to JFK", "Book the next flight to LAX"),
        ("select all rows where age > 30", "select all rows where age < 30"),
        ("Do cancel the order", "Do not cancel the order"),
        ("Die Bestellung bitte stornieren", "Die Bestellung bitte nicht stornieren"),
        ("John Smith", "Joan Smith"),
        ("订单123需要退款", "订单124需要退款"),
        ("أعد مبلغ ٢٠ إلى العميل", "أعد مبلغ ٣٠ إلى العميل"),
        ("客户要求退款因为商品损坏", "客户想修改收货地址和电话"),
        ("The customer wants a refund", "Weather forecast for this coming weekend"),
        (f"{LETTER} We meet at 18:00.", f"{LETTER} We meet at 19:00."),
        (LETTER, "Hi, I am a bot"),
        ("late delivery", ""),
    ],
)
def test_another_fact_or_subject_does_not(one, other):
    assert not says_the_same(one, other)
    assert not says_the_same(other, one)
